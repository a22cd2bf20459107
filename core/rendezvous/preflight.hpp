#pragma once

#include "preflight/verdict.hpp"
#include "rendezvous/probe_dispatcher.hpp"

namespace muster {

/// The leader's side of --preflight. Before each attempt it has all idle nodes examined, and leaves out those that the
/// verdict calls unfit. While an attempt runs, it has the idle spares' devices tested from time to time.
class Preflight {
 public:
  explicit Preflight(LeaderContext& context) : context_(context) {}

  /// Whether the next round has to wait for an examination before it starts on these nodes.
  [[nodiscard]] bool is_due(const NodeSet& nodes) const;
  void begin();
  [[nodiscard]] bool is_under_way() const { return probes_ && !is_of_spares_; }
  /// Takes the steps that the last event has made possible. When the examination before an attempt is over, it returns
  /// the first thing that was found wrong, or else a success.
  std::optional<Outcome> advance();

  void handle(const Seat& seat, const message::Probed& answer);
  /// For a replica that has been lost, or is leaving.
  void do_without(const Seat& seat);
  void round_has_started() { examined_.clear(); }
  void tick(bool is_round_running);

 private:
  void examine(const NodeSet& nodes);
  void examine_spares();
  void judge_spares();
  Outcome conclude(const preflight::Examination& examination);
  [[nodiscard]] Strings untested_nodes() const;
  void show(const preflight::Examination& examination);
  [[nodiscard]] Outcome failure_of(int node, const std::string& reason) const;

  LeaderContext& context_;
  std::optional<ProbeDispatcher> probes_;
  bool is_of_spares_ = false;
  bool do_probes_work_ = false;     // They have on the members, so a spare's failure is its own.
  NodeSet examined_;                // Since the last round started.
  std::map<int, Time> last_tests_;  // By node.
  Time began_{};
};

}  // namespace muster
