#include "trainer/features/totals.hpp"

#include <cmath>

namespace muster::train {
namespace {

bool are_most(int sums, int numbers) { return sums >= 2 && 2 * sums > numbers; }

}  // namespace

void TotalsFinder::Sum::add(double term) {
  total += term;
  largest_term = std::max(largest_term, std::abs(term));
  terms += term == 0 ? 0 : 1;
}

bool TotalsFinder::Sum::is_met_by(double value) const {
  constexpr std::int64_t fewest_terms = 5;  // A shorter sum is too easily met by chance.
  constexpr double rounding = 0.005;        // A spreadsheet sums more digits than it shows.
  // Terms of both signs may cancel until their sum is like any one of them.
  const bool stands_out = std::abs(value) > largest_term;
  return stands_out && terms >= fewest_terms && std::abs(value - total) <= rounding * std::abs(value);
}

bool TotalsFinder::Sum::is_clearly_met_by(double value) const {
  constexpr std::int64_t fewest_terms = 8;
  return is_met_by(value) && terms >= fewest_terms && std::abs(value) > 2 * largest_term;
}

TotalsFinder::TotalsFinder(const std::vector<int>& places) {
  for (const int place : places) columns_.push_back({.place = place});
}

void TotalsFinder::add_row(tables::Reader& reader) {
  int numbers = 0;
  int sums = 0;
  bool has_clear_sum = false;
  for (ColumnSums& column : columns_) {
    const double value = reader.number(column.place);
    column.current = std::isfinite(value) ? value : 0;
    numbers += column.current == 0 ? 0 : 1;
    if (std::abs(column.current) <= column.section.largest_term) continue;
    if (column.above.is_met_by(column.current) || column.section.is_met_by(column.current)) ++sums;
    if (column.above.is_clearly_met_by(column.current)) has_clear_sum = true;
  }
  ++rows_below_it_;
  if (are_most(sums, numbers)) {
    found_.insert(reader.row_number());
    for (ColumnSums& column : columns_) column.section = {};
    return;
  }
  if (has_clear_sum) {
    row_with_one_sum_ = reader.row_number();
    rows_below_it_ = 0;
  }
  const bool is_first = rows_++ == 0;
  if (is_first) first_row_ = reader.row_number();
  for (ColumnSums& column : columns_) {
    column.above.add(column.current);
    column.section.add(column.current);
    if (is_first) column.first = column.current;
  }
}

std::set<std::int64_t> TotalsFinder::rows_of_totals() const {
  constexpr std::int64_t most_rows_below = 3;  // Such as an average, and a footnote.
  std::set<std::int64_t> rows = found_;
  if (row_with_one_sum_ > 0 && rows_below_it_ <= most_rows_below) rows.insert(row_with_one_sum_);
  int numbers = 0;
  int sums = 0;
  for (const ColumnSums& column : columns_) {
    const Sum rest{.total = column.above.total - column.first, .terms = column.above.terms - 1};
    if (column.first != 0) ++numbers;
    if (rest.is_met_by(column.first)) ++sums;
  }
  if (are_most(sums, numbers)) rows.insert(first_row_);
  return rows;
}

}  // namespace muster::train
