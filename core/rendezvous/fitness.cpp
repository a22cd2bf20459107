#include "rendezvous/fitness.hpp"

namespace muster {

std::string likeness_of(const Outcome& failure) {
  if (!failure.error.cause.empty()) return failure.error.cause;
  return cat(static_cast<int>(failure.task), ' ', failure.status, ' ', failure.error.location.full_text());
}

void Fitness::drop(const Outcome& failure, std::optional<Duration> age) {
  if (std::ranges::count(dropped_, std::tie(failure.node, failure.host),
                         [](const Dropped& one) { return std::tie(one.node, one.host); }) == 0)
    dropped_.push_back({failure.node, failure.host, likeness_of(failure)});
  if (!age) return;
  vacant_places_.insert(place_of(failure.node));
  swaps_[likeness_of(failure)][place_of(failure.node)].age = *age;
}

void Fitness::seat_newcomers(const std::vector<int>& nodes) {
  for (const int node : nodes) {
    // The leader's workers are the first whenever it has any, since it reads the first one's metrics itself.
    if (node != 0 && !vacant_places_.empty()) stand_ins_[node] = vacant_places_.extract(vacant_places_.begin()).value();
  }
}

// A bug comes back no later than it came, so a stand-in that has lasted far longer has a fault of its own.
void Fitness::note_relapses(const std::vector<Outcome>& failures, Duration age) {
  constexpr Duration slower_start = 10s;
  for (const Outcome& failure : failures) {
    const auto swaps = swaps_.find(likeness_of(failure));
    if (!stand_ins_.contains(failure.node) || swaps == swaps_.end()) continue;
    const auto swap = swaps->second.find(place_of(failure.node));
    if (swap != swaps->second.end() && age <= 2 * swap->second.age + slower_start) ++swap->second.relapses;
  }
}

// A spare may be bad too. So one relapse proves nothing if a swap in another place has cured the same failure.
bool Fitness::is_programs_fault(const Outcome& failure) const {
  const auto swaps = swaps_.find(likeness_of(failure));
  if (swaps == swaps_.end()) return false;
  const auto has_relapsed = [](int times) {
    return [times](const auto& swap) { return swap.second.relapses >= times; };
  };
  return std::ranges::all_of(swaps->second, has_relapsed(1)) || std::ranges::any_of(swaps->second, has_relapsed(2));
}

std::vector<int> Fitness::acquit(const Outcome& failure) {
  std::vector<int> nodes;
  std::erase_if(dropped_, [&](const Dropped& one) {
    if (one.likeness != likeness_of(failure)) return false;
    nodes.push_back(one.node);
    return true;
  });
  return nodes;
}

Strings Fitness::unfit_hosts() const {
  std::set<std::string> hosts;
  for (const Dropped& one : dropped_) hosts.insert(one.host);
  return {hosts.begin(), hosts.end()};
}

}  // namespace muster
