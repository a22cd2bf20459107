#pragma once

#include "rendezvous/leader_context.hpp"
#include "rendezvous/quorum.hpp"

namespace muster {

/// The phase before a round. It decides when that may start, and when the job gives up waiting.
class Gathering {
 public:
  /// The last round's workers may take `time_to_stop`, and nothing starts before the `delay` is over.
  explicit Gathering(LeaderContext& context, Duration time_to_stop = 0s, Duration delay = 0s);

  void joined(const Seat& seat);
  void handle(const Seat& seat, const message::Active& active);
  /// No round starts before that time, until which lost replicas' workers may still write.
  void hold_until(Time time) { earliest_start_ = std::max(earliest_start_, time); }

  /// The preflight runs, and its time is not that of a missing replica.
  void postpone() { deadline_ = std::max(deadline_, context_.now + join_timeout_); }

  /// The nodes of the round, once it may start.
  std::optional<NodeSet> ready_nodes();
  /// Settles the attempt's number and the nodes' places. Throws an input error if they cannot work together.
  Roster settle(const NodeSet& nodes);
  /// Tells the replicas what they wait for. Returns how the job ends, if it has waited in vain.
  std::optional<Outcome> tick();

 private:
  [[nodiscard]] std::optional<NodeSet> choose_nodes();
  [[nodiscard]] Time end_of_stale_workers() const;
  [[nodiscard]] bool may_have_earlier_workers() const;
  [[nodiscard]] bool awaits_bystanders() const;
  [[nodiscard]] std::string reason_to_wait() const;

  LeaderContext& context_;
  Quorum quorum_;
  Duration join_timeout_;  // The shortest of the replicas' own, for messages.
  Time deadline_;
  Time earliest_start_;
  Time old_followers_end_{};  // Of an earlier leader's round.
  Time next_notice_;
};

}  // namespace muster
