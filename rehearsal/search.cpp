#include "rehearsal/search.hpp"

#include <numbers>
#include <ranges>
#include <set>

#include "base/format.hpp"
#include "base/seeded.hpp"

namespace muster {
namespace {

// A whole number is written without a point. Any other gets twelve digits, so that 3 steps of 0.1 read 0.3.
std::string spell(double value) {
  constexpr double largest_exact = 1e15;
  const bool is_whole = value == std::floor(value) && std::abs(value) < largest_exact;
  if (is_whole) return fixed(value + 0.0, 0);  // Adding zero turns -0 into 0.
  return significant(value, 12);
}

// The Box-Muller transform makes one normal number of two uniform ones.
double draw_normal(double mean, double deviation, Seeded& random) {
  const double radius = std::sqrt(-2 * std::log(1 - random.unit()));
  const double angle = 2 * std::numbers::pi * random.unit();
  return mean + deviation * radius * std::cos(angle);
}

double draw_number(const kit::Parameter& parameter, Seeded& random) {
  if (parameter.kind.ends_with("normal")) {
    const double normal = draw_normal(parameter.first, parameter.second, random);
    return parameter.kind == "normal" ? normal : std::exp(normal);
  }
  const double low = parameter.first;
  const double high = parameter.second;
  const double share = random.unit();
  // The range reaches half a step beyond each end. Otherwise rounding would give the ends half as often as the rest.
  if (parameter.kind == "uniform") return low - parameter.step / 2 + share * (high - low + parameter.step);
  const double logarithmic = low * std::pow(high / low, share);
  if (parameter.kind == "log_uniform") return logarithmic;
  return low + high - logarithmic;  // The reverse scale is the mirror image, so it is dense near the top.
}

std::string draw(const kit::Parameter& parameter, Seeded& random) {
  if (!parameter.values.empty()) {
    const std::size_t index = random.next() % parameter.values.size();
    return parameter.values[index];
  }
  double value = draw_number(parameter, random);
  if (parameter.step > 0) value = std::round(value / parameter.step) * parameter.step;
  if (parameter.kind.ends_with("uniform")) value = std::max(parameter.first, std::min(value, parameter.second));
  return spell(value);
}

std::vector<StringMap> random_trials(const kit::Tuning& tuning) {
  // After this many draws in a row that bring nothing new, the search space is taken to be used up.
  constexpr int most_repeats = 1000;
  Seeded random({static_cast<std::uint64_t>(tuning.seed)});
  std::vector<StringMap> trials;
  std::set<StringMap> seen;
  int repeats = 0;
  while (std::ssize(trials) < tuning.max_trials && repeats < most_repeats) {
    StringMap values;
    for (const kit::Parameter& parameter : tuning.parameters) values[parameter.name] = draw(parameter, random);
    if (seen.contains(values)) {
      ++repeats;
      continue;
    }
    repeats = 0;
    seen.insert(values);
    trials.push_back(values);
  }
  return trials;
}

std::int64_t grid_size(const kit::Parameter& parameter) {
  constexpr double most_steps = 1e9;
  if (!parameter.values.empty()) return std::ssize(parameter.values);
  if (parameter.step <= 0) return 1;
  const double steps = (parameter.second - parameter.first) / parameter.step;
  return std::llround(std::clamp(steps, 0.0, most_steps)) + 1;
}

std::string grid_value(const kit::Parameter& parameter, std::int64_t index) {
  if (!parameter.values.empty()) return parameter.values[index];
  return spell(parameter.first + parameter.step * static_cast<double>(index));
}

// A trial's number is read like an odometer, with a digit for each parameter, and the last one changes fastest. With
// a in {x, y} and b in {2, 3, 4}, trial 4 has b's value 4 % 3 and a's value 4 / 3, so it is a=y, b=3. A number that is
// too large for the digits means that the grid is used up.
std::vector<StringMap> grid_trials(const kit::Tuning& tuning) {
  std::vector<StringMap> trials;
  for (int trial = 0; trial < tuning.max_trials; ++trial) {
    std::int64_t rest = trial;
    StringMap values;
    for (const kit::Parameter& parameter : std::views::reverse(tuning.parameters)) {
      const std::int64_t size = grid_size(parameter);
      values[parameter.name] = grid_value(parameter, rest % size);
      rest /= size;
    }
    if (rest > 0) break;
    trials.push_back(values);
  }
  return trials;
}

}  // namespace

std::vector<StringMap> choose_trials(const kit::Tuning& tuning) {
  if (tuning.algorithm == "grid") return grid_trials(tuning);
  return random_trials(tuning);
}

}  // namespace muster
