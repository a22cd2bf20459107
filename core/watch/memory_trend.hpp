#pragma once

#include <map>

#include "topology/snapshot.hpp"

namespace muster {

/// Finds a rank whose memory grows steadily towards its node's limit. It does no I/O.
///
/// A program takes most of its memory early, and in leaps. So only the later half of the time so far counts, and the
/// rank must have grown in each quarter of that. The same rule then fits a leak of a minute and one of a week.
class MemoryTrend {
 public:
  struct Leak {
    int rank = 0;
    std::int64_t bytes = 0;
    std::int64_t bytes_per_minute = 0;
    MemoryUse node;
    Duration time_left{};
  };

  /// `age` is that of the round.
  std::optional<Leak> add(Duration age, const std::map<int, std::int64_t>& bytes_by_rank, const MemoryUse& node);

 private:
  struct Sample {
    Duration age;
    std::map<int, std::int64_t> bytes_by_rank;
    std::int64_t node_bytes;

    [[nodiscard]] std::int64_t bytes_of(int rank) const {
      return bytes_by_rank.contains(rank) ? bytes_by_rank.at(rank) : 0;
    }
  };

  std::vector<Sample> samples_;  // Of the later half. The older the round, the further apart they are.
};

}  // namespace muster
