#include "rehearsal/search.hpp"

#include <numbers>
#include <ranges>
#include <set>

#include "base/format.hpp"
#include "base/seeded.hpp"

namespace muster {
namespace {

// Twelve digits, so that 3 steps of 0.1 read 0.3.
std::string spell(double value) {
  constexpr double largest_exact = 1e15;
  return value == std::floor(value) && std::abs(value) < largest_exact ? fixed(value + 0.0, 0) : significant(value, 12);
}

double draw_number(const kit::Parameter& parameter, Seeded& random) {
  const auto& [name, kind, values, first, second, step] = parameter;
  const double share = random.unit();
  if (kind.ends_with("normal")) {
    const double radius = std::sqrt(-2 * std::log(1 - share));
    const double normal = first + second * radius * std::cos(2 * std::numbers::pi * random.unit());
    return kind == "normal" ? normal : std::exp(normal);
  }
  // Half a step beyond each end, or the ends would come half as often as the rest.
  if (kind == "uniform") return first - step / 2 + share * (second - first + step);
  const double logarithmic = first * std::pow(second / first, share);
  return kind == "log_uniform" ? logarithmic : first + second - logarithmic;
}

std::string draw(const kit::Parameter& parameter, Seeded& random) {
  if (!parameter.values.empty()) return parameter.values[random.next() % parameter.values.size()];
  double value = draw_number(parameter, random);
  if (parameter.step > 0) value = std::round(value / parameter.step) * parameter.step;
  if (parameter.kind.ends_with("uniform")) value = std::max(parameter.first, std::min(value, parameter.second));
  return spell(value);
}

std::vector<StringMap> random_trials(const kit::Tuning& tuning) {
  constexpr int most_repeats = 1000;  // in a row; then the space is taken to be used up
  Seeded random({static_cast<std::uint64_t>(tuning.seed)});
  std::vector<StringMap> trials;
  std::set<StringMap> seen;
  for (int repeats = 0; std::ssize(trials) < tuning.max_trials && repeats < most_repeats;) {
    StringMap values;
    for (const kit::Parameter& parameter : tuning.parameters) values[parameter.name] = draw(parameter, random);
    repeats = seen.insert(values).second ? 0 : repeats + 1;
    if (repeats == 0) trials.push_back(values);
  }
  return trials;
}

// The last parameter changes fastest.
std::vector<StringMap> grid_trials(const kit::Tuning& tuning) {
  std::vector<StringMap> trials;
  while (std::ssize(trials) < tuning.max_trials) {
    auto rest = std::ssize(trials);
    StringMap values;
    for (const kit::Parameter& parameter : std::views::reverse(tuning.parameters)) {
      const double steps = parameter.step > 0 ? (parameter.second - parameter.first) / parameter.step : 0;
      const auto size =
          parameter.values.empty() ? std::llround(std::clamp(steps, 0.0, 1e9)) + 1 : std::ssize(parameter.values);
      values[parameter.name] = parameter.values.empty()
                                   ? spell(parameter.first + parameter.step * static_cast<double>(rest % size))
                                   : parameter.values[rest % size];
      rest /= size;
    }
    if (rest > 0) break;
    trials.push_back(values);
  }
  return trials;
}

}  // namespace

std::vector<StringMap> choose_trials(const kit::Tuning& tuning) {
  return tuning.algorithm == "grid" ? grid_trials(tuning) : random_trials(tuning);
}

}  // namespace muster
