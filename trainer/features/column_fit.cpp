#include "trainer/features/column_fit.hpp"

#include "trainer/tables/cells.hpp"

namespace muster::train {
namespace {

std::string what_is_expected(const Column& column, bool is_training) {
  std::string kind = column.date_part ? "dates" : "numbers";
  if (column.date_order == tables::DateOrder::day_first) kind += " that begin with the day";
  if (column.date_order == tables::DateOrder::month_first) kind += " that begin with the month";
  const std::string categorical = is_training ? " --categorical " + excerpt(column.name) : "";
  return cat(kind, "; mend it, or pass --missing with that text,", categorical, " or ",
             column.date_part ? "--date-order" : "--decimal");
}

}  // namespace

UnexpectedText::UnexpectedText(tables::Reader& reader, int place, const Column& column, bool is_training)
    : Error(input_error(reader.where(place), " has ", excerpt(reader.text(place)), ", but the column holds ",
                        what_is_expected(column, is_training))) {}

double ColumnFit::read_unusual(tables::Reader& reader, int column, double value) {
  if (std::isnan(value)) return value;
  if (value == tables::no_number) throw UnexpectedText(reader, column, column_, /*is_training=*/true);
  if (std::abs(value) > largest) throw input_error(reader.where(column), " is beyond the range of 32-bit floats");
  pivot_ = value;
  return value;
}

double ColumnFit::read_text(tables::Reader& reader, int column) {
  const std::string_view cell = reader.text(column);
  const int id = dictionary_.id_of(cell);
  if (id == Dictionary::overflow && std::isalpha(static_cast<unsigned char>(cell.front())) == 0)
    has_overflow_of_no_word_ = true;
  return id == Dictionary::gap ? tables::gap : id;
}

bool ColumnFit::may_have_quantities() const {
  const auto is_quantity = [](const std::string& text) {
    return tables::read_number(text, '.') || tables::read_number(text, ',') || tables::read_date(text).is_date();
  };
  return has_overflow_of_no_word_ || std::ranges::any_of(texts(), is_quantity);
}

void ColumnFit::count_category(int id) {
  if (id == Dictionary::overflow) {
    has_rare_values_ = true;
  } else {
    if (id >= std::ssize(counts_)) counts_.resize(texts().size());
    ++counts_[id];
  }
}

Column ColumnFit::finish(int max_categories, int fewest_rows) {
  if (is_text_) {
    finish_categories(max_categories, fewest_rows);
  } else if (knot_sample_) {
    finish_knots();
  } else {
    finish_numbers();
  }
  return column_;
}

void ColumnFit::finish_knots() {
  if (std::isnan(pivot_)) pivot_ = 0;
  for (const double difference : knot_sample_->knots()) {
    const double knot = pivot_ + difference;
    if (column_.knots.empty() || knot > column_.knots.back()) column_.knots.push_back(knot);
  }
  knot_sample_.reset();
}

void ColumnFit::finish_numbers() {
  if (count_ == 0) return;
  offset_ = sum_ / static_cast<double>(count_);
  const double mean_square = squares_ / static_cast<double>(count_);
  const double variance = mean_square - offset_ * offset_;
  // The variance of a constant column is only rounding error, which dividing by it would blow up.
  constexpr double rounding = 1e-13;
  if (variance > mean_square * rounding) deviation_ = std::sqrt(variance);
  column_.mean = pivot_ + offset_;
  column_.deviation = deviation_;
}

void ColumnFit::finish_categories(int max_categories, int fewest_rows) {
  counts_.resize(texts().size());
  counts_[Dictionary::gap] = profile_.gaps();
  std::vector<std::size_t> ids;
  for (std::size_t id = 0; id < counts_.size(); ++id) {
    if (counts_[id] >= fewest_rows) ids.push_back(id);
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
  column_.categories = std::move(categories);
}

}  // namespace muster::train
