#include "trainer/features/column_fit.hpp"

namespace muster::train {

Error not_a_number(tables::Reader& reader, int column, std::string_view cure) {
  return input_error(reader.where(column), " has ", excerpt(reader.text(column)), ", but the column holds numbers; ",
                     cure);
}

double ColumnFit::read_unusual(tables::Reader& reader, int column, double value) {
  if (std::isnan(value)) return value;
  if (value != tables::no_number) {
    if (std::abs(value) > largest) throw input_error(reader.where(column), " is beyond the range of 32-bit floats");
    kind_ = Kind::number;
    pivot_ = value;
    return value;
  }
  if (kind_ == Kind::number) {
    const std::string cure =
        cat("mend it, or pass --missing with that text, --categorical ", excerpt(name_), " or --decimal");
    throw not_a_number(reader, column, cure);
  }
  kind_ = Kind::text;
  return read_text(reader, column);
}

double ColumnFit::read_text(tables::Reader& reader, int column) {
  const int id = dictionary_.id_of(reader.text(column));
  return id == Dictionary::gap ? tables::gap : id;
}

void ColumnFit::count_category(int id) {
  if (id == Dictionary::overflow) {
    has_rare_values_ = true;
  } else {
    if (id >= std::ssize(counts_)) counts_.resize(texts().size());
    ++counts_[id];
  }
}

Column ColumnFit::finish(int max_categories) {
  if (kind_ == Kind::text) return finish_categories(max_categories);
  return finish_numbers();
}

Column ColumnFit::finish_numbers() {
  if (count_ == 0) return {name_};
  offset_ = sum_ / static_cast<double>(count_);
  const double mean_square = squares_ / static_cast<double>(count_);
  const double variance = mean_square - offset_ * offset_;
  // The variance of a constant column is only rounding error, which dividing by it would blow up.
  constexpr double rounding = 1e-13;
  if (variance > mean_square * rounding) deviation_ = std::sqrt(variance);
  return {name_, pivot_ + offset_, deviation_};
}

Column ColumnFit::finish_categories(int max_categories) {
  counts_.resize(texts().size());
  counts_[Dictionary::gap] = gaps_;
  std::vector<std::size_t> ids;
  for (std::size_t id = 0; id < counts_.size(); ++id) {
    if (counts_[id] > 1) ids.push_back(id);
  }
  // Ties go by the text and not by the id, so that the result does not depend on the order of the rows.
  std::ranges::sort(ids, [&](std::size_t a, std::size_t b) {
    if (counts_[a] != counts_[b]) return counts_[a] > counts_[b];
    return texts()[a] < texts()[b];
  });
  ids.resize(std::min<std::size_t>(ids.size(), max_categories));
  const auto seen_in_training = std::ssize(counts_) - std::ranges::count(counts_, 0);
  if (std::ssize(ids) < seen_in_training) has_rare_values_ = true;

  Strings categories;
  const auto code_of_others = static_cast<float>(ids.size());
  codes_.assign(counts_.size() + 1, code_of_others);
  for (const std::size_t id : ids) {
    codes_[id + 1] = static_cast<float>(categories.size());
    categories.push_back(texts()[id]);
  }
  return {.name = name_, .categories = categories};
}

}  // namespace muster::train
