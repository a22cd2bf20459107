#pragma once

#include "rendezvous/leader_context.hpp"

namespace muster {

/// Decides whether a round's failure is the fault of some of its nodes, and leaves those out. A node is unfit if
///
///   its error is the hardware's, and the nodes do not all have that error;
///   its setup or health check fails, and another node's passes;
///   it is new to the job, and cannot start what the others have run; or
///   it alone is blamed twice running, and a spare is ready.
///
/// The first report of a bug on every rank looks the same, so the other nodes get some time to make theirs.
class NodeJudge {
 public:
  explicit NodeJudge(LeaderContext& context) : context_(context), began_(context.now) {}

  // Of any seat. Only trainers have nodes.
  void passed_checks(const Seat& seat);
  void reported(const Seat& seat, const Outcome& result);

  /// Leaves out the reserves whose checks have failed, once another node's have passed.
  void judge_reserves();
  /// How the round ends that has failed with `verdict`. Nothing while more evidence is awaited.
  std::optional<RoundEnd> rule_on(const Outcome& verdict);

 private:
  using Failures = std::vector<Outcome>;

  std::optional<RoundEnd> rule_on_checks(const Outcome& verdict);
  RoundEnd rule_on_start(const Outcome& verdict);
  std::optional<RoundEnd> rule_on_hardware(const Outcome& verdict, const Failures& errors);
  std::optional<RoundEnd> rule_on_blame(const Outcome& verdict);
  bool has_followed_ranks(const Failures& failures);

  RoundEnd blame(const Outcome& verdict, int node);
  RoundEnd blame_program(Outcome verdict);
  RoundEnd drop(const Failures& failures);

  [[nodiscard]] bool can_do_without(std::size_t nodes) const;
  [[nodiscard]] bool has_time_left() const;
  [[nodiscard]] Duration age_at_failure() const { return failed_.value_or(context_.now) - began_; }
  [[nodiscard]] Failures hardware_errors_beside(const Outcome& verdict) const;
  [[nodiscard]] bool may_hear_more(const Outcome& verdict) const;
  [[nodiscard]] bool is_alone(const Outcome& verdict) const;
  [[nodiscard]] bool is_any_reserve_checking() const;
  [[nodiscard]] bool have_all_reported() const { return std::ssize(heard_) == context_.roster->node_count(); }

  LeaderContext& context_;
  std::map<int, Outcome> own_failures_;  // By node: its first that is no victim's.
  NodeSet heard_;                        // The nodes that have failed in any way, or have succeeded.
  std::map<int, std::set<Replica>> passes_;
  bool has_any_passed_ = false;  // A node has, with all of its replicas.
  Time began_;
  std::optional<Time> failed_;  // When the first verdict came.
};

}  // namespace muster
