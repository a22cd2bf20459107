#pragma once

#include <map>
#include <utility>

#include "base/time.hpp"
#include "topology/metric_messages.hpp"

namespace muster {

/// Chooses whose values of each metric go to the sinks: those of the lowest rank that writes it in the round. No I/O.
///
/// Which rank that is can be known only when the round ends, which may take days. So a name's values are held back
/// until the round ends or its writer has been the lowest for a minute. Say that rank 3 writes `loss`, and ten seconds
/// later rank 1 does. Rank 3's values are dropped then, and a minute later rank 1's are let through, as are all that
/// follow.
class MetricsMerger {
 public:
  static constexpr Duration holding_time = 1min;

  message::MetricReceipt add(const message::MetricBatch& batch, Clock::time_point now);
  /// Lets through what has been held for long enough.
  void tick(Clock::time_point now);
  /// Lets through all that is held of earlier rounds.
  void begin_round(Round round);
  void release_all();

  /// What has been let through since the last call, as lines of a metrics file. The values of the leader's first worker
  /// are never among them.
  std::string take_lines() { return std::exchange(released_, ""); }

 private:
  struct Claim {
    MetricWriter writer;
    std::optional<Clock::time_point> held_until;
    std::string held_lines;
  };

  using Claims = std::map<std::string, Claim>;  // By the metric's name.

  void release(Claim& claim);

  std::map<Round, Claims> rounds_;
  std::size_t held_bytes_ = 0;
  std::string released_;
};

}  // namespace muster
