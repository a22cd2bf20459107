#include "trainer/features/column_survey.hpp"

#include <cmath>

#include "trainer/tables/cells.hpp"

namespace muster::train {
namespace {

constexpr std::size_t few_numbers = 20;

}  // namespace

void ColumnSurvey::count(tables::Reader& reader, int column) {
  const double value = reader.number(column);
  if (std::isnan(value)) return;
  if (value != tables::no_number) {
    count_number(value);
    return;
  }
  // A number with the other decimal mark counts too, so that it is reported and does not become a category.
  const std::string_view cell = reader.text(column);
  if (tables::read_number(cell, '.') || tables::read_number(cell, ',')) {
    ++numbers_;
  } else {
    count_text(cell);
  }
}

void ColumnSurvey::count_number(double value) {
  ++numbers_;
  if (value != std::floor(value)) has_fraction_ = true;
  if (std::abs(value) < std::abs(smallest_)) smallest_ = value;
  if (distinct_numbers_.size() <= few_numbers && std::ranges::count(distinct_numbers_, value) == 0)
    distinct_numbers_.push_back(value);
}

void ColumnSurvey::count_text(std::string_view cell) {
  if (texts_ == 0) first_text_ = cell;
  if (cell != first_text_) texts_differ_ = true;
  ++texts_;
  const tables::DateReadings date = tables::read_date(cell);
  if (!date.is_date()) return;
  ++dates_;
  if (!date.month_first && !date.has_points) ++only_day_first_;
  if (!date.day_first) ++only_month_first_;
  if (date.is_doubtful()) has_doubtful_date_ = true;
}

// Among a few distinct numbers, a text such as 5+ is one more answer. Among measurements, one word that recurs is more
// likely a spelling of a gap, and making categories of the measurements would ruin them.
bool ColumnSurvey::has_many_texts() const {
  constexpr std::int64_t fewest_cells = 5;
  constexpr double share_among_answers = 0.02;
  constexpr double share_among_measurements = 0.1;
  if (texts_ < fewest_cells) return false;
  const double share = static_cast<double>(texts_) / static_cast<double>(texts_ + numbers_);
  if (distinct_numbers_.size() <= few_numbers) return share >= share_among_answers;
  return texts_differ_ && share >= share_among_measurements;
}

ColumnKind ColumnSurvey::kind(bool knows_dates) const {
  if (texts_ == 0) return ColumnKind::number;
  constexpr double share_of_dates = 0.9;
  const bool are_dates = static_cast<double>(dates_) >= share_of_dates * static_cast<double>(texts_ + numbers_);
  if (knows_dates && are_dates) return ColumnKind::date;
  return texts_ >= numbers_ || has_many_texts() ? ColumnKind::text : ColumnKind::number;
}

// A string column stays text even if its cells look like numbers, as codes do. Only dates are taken for what they are.
ColumnKind ColumnSurvey::kind(tables::ColumnType type, bool knows_dates) const {
  using tables::ColumnType;
  if (type == ColumnType::number) return ColumnKind::number;
  if (type == ColumnType::date) return knows_dates ? ColumnKind::date : ColumnKind::text;
  const ColumnKind by_cells = kind(knows_dates);
  if (type == ColumnType::text && by_cells == ColumnKind::number) return ColumnKind::text;
  return by_cells;
}

bool ColumnSurvey::needs_more_rows(bool knows_dates) const {
  constexpr std::int64_t enough_cells = 20;
  if (texts_ > 0 && texts_ + numbers_ < enough_cells) return true;
  return kind(knows_dates) == ColumnKind::date && has_doubtful_date_ && date_order() == tables::DateOrder::unknown;
}

tables::DateOrder ColumnSurvey::date_order() const {
  if (only_day_first_ == only_month_first_) return tables::DateOrder::unknown;
  return only_day_first_ > only_month_first_ ? tables::DateOrder::day_first : tables::DateOrder::month_first;
}

double ColumnSurvey::smallest() const { return smallest_ == tables::no_number ? tables::gap : smallest_; }

std::string ColumnSurvey::mixture() const {
  if (texts_ == 0 || numbers_ == 0) return "";
  return cat(texts_, " of ", texts_ + numbers_, " cells are text, such as ", excerpt(first_text_));
}

}  // namespace muster::train
