#pragma once

#include "watch/memory_trend.hpp"
#include "watch/sampler.hpp"

namespace muster {

/// Measures what each rank and its node use, every second at first and later every five. The GPUs have a thread of
/// their own, since their driver may hang.
class Gauges {
 public:
  struct Rank {
    Usage usage;
    Duration idle_for{};
    std::size_t position = 0;  // Among this replica's ranks.
  };

  struct Reading {
    std::map<int, Rank> ranks;
    MemoryUse memory;
    std::optional<MemoryTrend::Leak> leak;  // It stays once it has been seen.
  };

  /// `gpus` are those of this replica's ranks, in their order.
  Gauges(WatchSettings settings, Strings gpus);

  [[nodiscard]] Reading latest() const;

 private:
  Watcher<Reading> watcher_;
  std::optional<Watcher<std::vector<Usage>>> gpu_watcher_;
};

/// Pages that its processes share are counted for each.
std::int64_t memory_of(const RankProcesses& rank);

}  // namespace muster
