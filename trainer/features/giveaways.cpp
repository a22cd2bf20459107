// The rows are sorted by one column. If that tells the label, neighbours then have nearly the same label, and otherwise
// they differ as much as neighbours in a shuffled table do. That needs no model, and holds for every kind of column.
#include "trainer/features/giveaways.hpp"

#include <numeric>
#include <set>

namespace muster::train {
namespace {

double steps_between_neighbours(const Encoding& encoding, const std::vector<std::span<const float>>& rows) {
  double sum = 0;
  for (std::size_t at = 1; at < rows.size(); ++at) {
    const double step = std::abs(rows[at].back() - rows[at - 1].back());
    sum += encoding.is_regression() ? step : std::min(step, 1.0);
  }
  return sum;
}

}  // namespace

Strings find_giveaways(const Dataset& dataset) {
  constexpr std::size_t most_cells = 1 << 20;
  constexpr double least_steps = 12;  // Fewer could all vanish by chance.
  constexpr double share_of_steps_left = 0.1;
  const Encoding& encoding = dataset.encoding;
  const auto shuffled = dataset.training.sample(std::min<std::size_t>(8192, most_cells / dataset.training.width));
  // Even rows that are sorted by their class have a step from each class to the next.
  const double needed_steps = encoding.outputs() - 1;
  const double steps_by_chance = steps_between_neighbours(encoding, shuffled) - needed_steps;
  if (steps_by_chance < least_steps) return {};

  std::set<std::string> names;
  for (std::size_t column = 0; column < encoding.columns.size(); ++column) {
    auto sorted = shuffled;
    const auto value_or_last = [column](std::span<const float> row) {
      return std::isnan(row[column]) ? HUGE_VALF : row[column];
    };
    std::ranges::stable_sort(sorted, {}, value_or_last);
    if (steps_between_neighbours(encoding, sorted) - needed_steps < share_of_steps_left * steps_by_chance)
      names.insert(excerpt(encoding.columns[column].name));
  }
  return {names.begin(), names.end()};
}

}  // namespace muster::train
