#include "trainer/features/meanings.hpp"

#include <cmath>

#include "muster/json.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/dates.hpp"

namespace muster::train {
namespace {

std::string meaning_of(const std::string& cell) {
  constexpr double largest_exact = 1e15;
  std::optional<double> number = tables::read_number(cell, '.');
  if (!number) number = tables::read_number(cell, ',');
  if (number && std::abs(*number) < largest_exact) return "number " + Json(*number).text();
  const auto seconds = tables::read_date(cell).in(tables::DateOrder::unknown);
  if (seconds) return "date " + Json(*seconds).text();
  return "text " + upper(cell);
}

}  // namespace

Meanings::Meanings(const Strings& categories) {
  for (int number = 0; number < std::ssize(categories); ++number) {
    const auto [entry, is_new] = numbers_.emplace(meaning_of(categories[number]), number);
    if (!is_new) entry->second.reset();
  }
}

std::optional<int> Meanings::find(const std::string& cell) const {
  if (numbers_.empty()) return std::nullopt;
  const auto found = numbers_.find(meaning_of(cell));
  return found == numbers_.end() ? std::nullopt : found->second;
}

}  // namespace muster::train
