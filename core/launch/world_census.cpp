#include "launch/world_census.hpp"

#include <algorithm>

namespace muster {

void WorldCensus::add(int copy, int rank, int size) {
  ++on_replica_[size][rank];
  ++by_copy_[copy][size][rank];
}

// A process in the job's own world leaves a place that is filled more often than the others, or whose others are empty.
int WorldCensus::size_if_complete(const Places& places) {
  for (const auto& [size, ranks] : places) {
    const int times = ranks.begin()->second;
    const bool is_even = std::ranges::all_of(ranks, [&](const auto& place) { return place.second == times; });
    if (std::ssize(ranks) != size || !is_even) return 0;
  }
  return places.empty() ? 0 : places.rbegin()->first;
}

int WorldCensus::size_apart() const {
  if (replicas_ > 1) return size_if_complete(on_replica_);
  if (copies_ == 1) return 0;
  int size = 0;
  for (const auto& [copy, places] : by_copy_) {
    size = size_if_complete(places);
    if (size == 0) return 0;
  }
  return size;
}

}  // namespace muster
