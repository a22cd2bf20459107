#include "report/loss_watch.hpp"

#include <array>

#include "base/format.hpp"

namespace muster {

bool is_loss(const std::string& name) {
  const std::string capitals = upper(name);
  const auto is_in_name = [&](const char* word) { return contains(capitals, word); };
  return is_in_name("LOSS") && std::ranges::none_of(std::array{"SCALE", "BEST", "LOWEST", "MIN_"}, is_in_name);
}

void LossWatch::add(const Metric& metric) {
  if (!is_loss(metric.name)) return;
  if (std::isfinite(metric.value)) {
    runs_.erase(metric.name);
    return;
  }
  const auto [entry, is_new] = runs_.try_emplace(metric.name, Run{.first_step = metric.step});
  Run& run = entry->second;
  // The ranks below a launcher share one file, and each may report the same step.
  if (is_new || metric.step < 0 || metric.step != run.last_step) ++run.values;
  run.last_step = metric.step;
}

std::string LossWatch::divergence(bool has_ended) const {
  constexpr int values_that_stay = 5;
  for (const auto& [name, run] : runs_) {
    if (!has_ended && run.values < values_that_stay) continue;
    return cat('`', printable(name), "` is not finite (NaN or infinite)",
               run.first_step < 0 ? "" : cat(" from step ", run.first_step));
  }
  return "";
}

}  // namespace muster
