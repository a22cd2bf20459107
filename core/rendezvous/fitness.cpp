#include "rendezvous/fitness.hpp"

namespace muster {

std::string likeness_of(const Outcome& failure) {
  if (!failure.error.cause.empty()) return failure.error.cause;
  return cat(static_cast<int>(failure.task), ' ', failure.status, ' ', failure.error.location.full_text());
}

void Fitness::drop(const Outcome& failure, bool was_member) {
  dropped_.push_back({failure.node, failure.host, likeness_of(failure)});
  if (!was_member) return;
  vacant_places_.insert(place_of(failure.node));
  relapses_[likeness_of(failure)].try_emplace(place_of(failure.node), 0);
}

void Fitness::seat_newcomers(const std::vector<int>& nodes) {
  for (const int node : nodes) {
    if (!vacant_places_.empty()) stand_ins_[node] = vacant_places_.extract(vacant_places_.begin()).value();
  }
}

// A spare may be bad too. So one relapse proves nothing if a swap in another place has cured the same failure.
bool Fitness::is_programs_fault(const std::vector<Outcome>& failures) {
  const std::string likeness = likeness_of(failures.front());
  std::map<int, int>& relapses = relapses_[likeness];
  for (const Outcome& failure : failures) {
    const auto place = relapses.find(place_of(failure.node));
    const bool is_stand_in = stand_ins_.contains(failure.node) && place != relapses.end();
    if (is_stand_in && likeness_of(failure) == likeness) ++place->second;
  }
  const auto has_relapsed = [](int times) { return [times](const auto& place) { return place.second >= times; }; };
  const bool has_no_swap_helped = !relapses.empty() && std::ranges::all_of(relapses, has_relapsed(1));
  if (has_no_swap_helped || std::ranges::any_of(relapses, has_relapsed(2))) programs_faults_.insert(likeness);
  return programs_faults_.contains(likeness);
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
