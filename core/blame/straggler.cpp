// Ranks that meet at every step all step at the slowest one's rate, so their steps say nothing. There the straggler is
// the one that does not wait: if it needs 150 ms for a step and the others 50 ms, they wait for two thirds of their
// time. Ranks that run freely are compared by their steps.
#include "blame/straggler.hpp"

#include "base/format.hpp"

namespace muster {
namespace {

std::string percent(double share) { return fixed(100 * share, 0) + '%'; }

std::optional<Straggler> by_waiting(std::vector<Pace> paces) {
  constexpr int least_samples = 15;
  constexpr double least_gap = 0.25;
  constexpr double least_standard_errors = 4;
  std::ranges::sort(paces, {}, &Pace::waiting_share);
  const int samples = std::ranges::min(paces, {}, &Pace::samples).samples;
  if (samples < least_samples) return std::nullopt;
  const double least = paces.front().waiting_share;
  const double usual = paces[paces.size() / 2].waiting_share;
  const double gap = usual - least;
  const double standard_error = std::sqrt((least * (1 - least) + usual * (1 - usual)) / samples);
  const bool stands_alone = paces[1].waiting_share - least > gap / 2;
  if (gap < least_gap || gap < least_standard_errors * standard_error || !stands_alone) return std::nullopt;
  return Straggler{paces.front().rank, cat("the others spend ", percent(usual),
                                           " of their time waiting for other ranks, and it ", percent(least))};
}

std::optional<Straggler> by_steps(std::vector<Pace> paces) {
  constexpr double least_ratio = 1.5;
  std::ranges::sort(paces, std::greater{}, &Pace::seconds_per_step);
  const double slowest = paces.front().seconds_per_step;
  if (paces.back().seconds_per_step <= 0 || slowest < least_ratio * paces[1].seconds_per_step) return std::nullopt;
  return Straggler{paces.front().rank, cat("a step takes it ", significant(slowest, 3), "s, and the others ",
                                           significant(paces[paces.size() / 2].seconds_per_step, 3), 's')};
}

}  // namespace

std::optional<Straggler> find_straggler(const std::vector<Pace>& paces) {
  const auto is_usable = [](const Pace& pace) {
    return pace.rank >= 0 && std::isfinite(pace.waiting_share) && std::isfinite(pace.seconds_per_step);
  };
  if (paces.size() < 2 || !std::ranges::all_of(paces, is_usable)) return std::nullopt;
  std::optional<Straggler> straggler = by_waiting(paces);
  if (!straggler) straggler = by_steps(paces);
  if (straggler) straggler->text = cat("rank ", straggler->rank, " is the slowest, a straggler: ", straggler->text);
  return straggler;
}

}  // namespace muster
