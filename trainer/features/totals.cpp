#include "trainer/features/totals.hpp"

#include <cmath>

namespace muster::train {

TotalsFinder::TotalsFinder(const std::vector<int>& places) {
  for (const int place : places) sums_.push_back({.place = place});
}

void TotalsFinder::add_row(tables::Reader& reader) {
  last_row_ = reader.row_number();
  for (Sum& sum : sums_) {
    sum.above += sum.last;
    sum.largest_above = std::max(sum.largest_above, std::abs(sum.last));
    sum.terms_above += sum.last == 0 ? 0 : 1;
    const double value = reader.number(sum.place);
    sum.last = std::isfinite(value) ? value : 0;
  }
}

std::optional<std::int64_t> TotalsFinder::row_of_totals() const {
  constexpr std::int64_t fewest_terms = 8;  // A shorter sum is too easily met by chance.
  constexpr double rounding = 0.005;        // A spreadsheet sums more digits than it shows.
  const auto is_total = [](const Sum& sum) {
    const bool stands_out = sum.terms_above >= fewest_terms && std::abs(sum.last) > 2 * sum.largest_above;
    return stands_out && std::abs(sum.last - sum.above) <= rounding * std::abs(sum.last);
  };
  if (std::ranges::none_of(sums_, is_total)) return std::nullopt;
  return last_row_;
}

}  // namespace muster::train
