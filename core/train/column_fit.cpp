#include "train/column_fit.hpp"

#include <numeric>

#include "tables/cells.hpp"
#include "tables/text_source.hpp"

namespace muster::train {

std::string Dictionary::canonical(std::string_view cell) const {
  if (tables::is_gap(cell) && (!keeps_doubtful_ || !tables::is_doubtful_gap(cell))) return "";
  std::string text = tables::as_utf8(cell);
  std::erase(text, '\0');
  return text;
}

int Dictionary::id_of(std::string_view cell) {
  if (const auto known = ids_.find(cell); known != ids_.end()) return known->second;
  if (cell.size() > longest_text || (ids_.size() >= capacity && !tables::is_gap(cell))) return overflow;
  const std::string text = canonical(cell);
  const auto [entry, is_new] = ids_.try_emplace(text, text.empty() ? gap : static_cast<int>(texts_.size()));
  const int id = entry->second;
  if (is_new && !text.empty()) texts_.push_back(text);
  ids_.emplace(cell, id);
  return id;
}

Error not_a_number(tables::Reader& reader, int column, std::string_view cure) {
  return input_error(reader.where(column), " has ", excerpt(reader.text(column)), ", but the column holds numbers; ",
                     cure);
}

double ColumnFit::read(tables::Reader& reader, int column) {
  constexpr double largest = 1e37;  // Differences must fit a float.
  if (kind_ != Kind::text) {
    const auto value = reader.number(column);
    if (value && std::isnan(*value)) return *value;
    if (value && std::abs(*value) > largest)
      throw input_error(reader.where(column), " is beyond the range of 32-bit floats");
    if (value && std::isnan(pivot_)) std::tie(pivot_, kind_) = std::pair(*value, Kind::number);
    if (value) return *value;
    if (kind_ == Kind::number)
      throw not_a_number(
          reader, column,
          cat("mend it, or pass --missing with that text, --categorical ", excerpt(name_), " or --decimal"));
    kind_ = Kind::text;
  }
  const int id = dictionary_.id_of(reader.text(column));
  return id == Dictionary::gap ? tables::gap : id;
}

void ColumnFit::learn(double value) {
  if (std::isnan(value)) {
    ++gaps_;
  } else if (kind_ == Kind::number) {
    ++count_;
    sum_ += value - pivot_;
    squares_ += (value - pivot_) * (value - pivot_);
  } else if (value == Dictionary::overflow) {
    cut_ = true;
  } else {
    counts_.resize(texts().size());
    ++counts_[static_cast<std::size_t>(value)];
  }
}

Column ColumnFit::finish(int max_categories) {
  if (kind_ != Kind::text) {
    if (count_ == 0) return {name_};
    offset_ = sum_ / static_cast<double>(count_);
    const double mean_square = squares_ / static_cast<double>(count_);
    constexpr double rounding = 1e-13;
    if (const double variance = mean_square - offset_ * offset_; variance > mean_square * rounding)
      deviation_ = std::sqrt(variance);
    return {name_, pivot_ + offset_, deviation_};
  }
  counts_.resize(texts().size());
  counts_[Dictionary::gap] = gaps_;
  std::vector<std::size_t> ids(counts_.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::sort(ids, [&](std::size_t a, std::size_t b) {
    return std::tie(counts_[b], texts()[a]) < std::tie(counts_[a], texts()[b]);
  });
  const auto repeated = std::ranges::count_if(counts_, [](std::int64_t count) { return count > 1; });
  ids.resize(std::min<std::size_t>(repeated, max_categories));
  cut_ = cut_ || std::ssize(ids) + std::ranges::count(counts_, 0) < std::ssize(counts_);

  Strings categories;
  codes_.assign(counts_.size() + 1, static_cast<float>(ids.size()));
  for (const std::size_t id : ids) {
    codes_[id + 1] = static_cast<float>(categories.size());
    categories.push_back(texts()[id]);
  }
  return {.name = name_, .categories = categories};
}

float ColumnFit::final(float provisional) const {
  if (kind_ == Kind::text)
    return codes_[static_cast<std::size_t>((std::isnan(provisional) ? Dictionary::gap : provisional) + 1)];
  return std::isnan(provisional) || count_ == 0 ? 0 : static_cast<float>((provisional - offset_) / deviation_);
}

}  // namespace muster::train
