#pragma once

#include "rendezvous/seating.hpp"

namespace muster {

/// Whether there are enough replicas for another attempt, or the platform will bring them back.
bool can_go_on(const Seating& seating, const Policy& policy);

/// Decides which nodes an elastic job's next attempt runs on, and when it has waited long enough for more.
///
/// The last call begins once the least number of nodes is ready. It is cut short when there are as many as the last
/// attempt had, or before the first, as many as may train. So only a start with fewer nodes than that is delayed.
/// Each phase of the job has its own.
class Quorum {
 public:
  explicit Quorum(const Policy& policy)
      : nodes_(policy.nodes),
        least_(policy.least_nodes()),
        most_(policy.most_nodes()),
        last_call_(policy.recovery.last_call) {}

  /// `last_size` is the last attempt's number of nodes, or 0. With `is_out_of_time` it waits for nobody.
  std::optional<NodeSet> choose(const Seating& seating, int last_size, Time now, bool is_out_of_time);

  /// How many nodes an attempt that runs on `size` should now be started again with, if it should. A node that fills
  /// the world is taken at once. Any other waits for the last call, so that several who return cost one attempt.
  std::optional<int> larger_size(const Seating& seating, int size, Time now);

  [[nodiscard]] std::optional<Time> end_of_last_call() const;

 private:
  int nodes_;
  int least_;
  int most_;
  Duration last_call_;
  std::optional<Time> call_began_;
};

}  // namespace muster
