// The rules by which a job waits, gives up and recovers. Where replicas differ in them, the leader's count.
#pragma once

#include <algorithm>
#include <limits>
#include <set>

#include "topology/outcome.hpp"

namespace muster {

/// The time for a kill to take effect, and for the two sides' ticks to differ.
constexpr Duration lease_margin = 1s;

struct Recovery {
  int min_nodes = 0;  // 0: as many as train at most
  int spares = 0;
  Duration last_call = 30s;
  int max_attempts = 0;      // 0: no limit
  std::set<int> restart_on;  // Empty: any status, unless its error would come back.
  std::set<int> no_restart_on;
  Duration restart_delay = 0s;
  bool resumes_stage = false;
  Duration time_limit = 0s;    // 0 is off
  Duration time_to_save = 0s;  // If it is not 0, time_limit is that far ahead of the scheduler's, for --requeue.
  bool requeues = false;
  int final_status = 0;  // 0: a failure that would come back keeps its own
};

struct PreflightPolicy {
  bool is_on = false;
  bool is_all = false;      // There is no command, and the job ends with the verdict.
  Duration timeout = 2min;  // Of each probe.
};

struct Policy {
  Duration join_timeout = 20min;
  Duration peer_timeout = 30s;
  Duration hang_timeout = 0s;   // 0 is off
  bool ends_deadlocks = false;  // --hang-timeout auto
  bool has_progress_pattern = false;
  Duration grace = 30s;
  int max_restarts = 0;
  bool replicas_return = false;
  bool leader_decides = false;  // a stage is over when the leader's workers are done
  bool hosts_mpi = false;
  bool has_health_check = false;
  int nodes = 1;  // the trainers', as the platform counts them
  Recovery recovery;
  PreflightPolicy preflight;
  int steps_before = 0;                                    // The commands of --before are the job's first stages,
  int first_step_after = std::numeric_limits<int>::max();  // and those of --after are its last.
  Counts declared;                                         // The replicas that the platform has told the leader of.
  bool has_token = false;
  bool has_proved_peers = false;  // By that token, or by MUNGE.
  bool shares_log = false;        // What the leader says is in this replica's log too.

  [[nodiscard]] Duration heartbeat() const { return std::min<Duration>(1s, peer_timeout / 5); }
  [[nodiscard]] Duration grace_after(const Outcome& cause) const { return std::max(grace, cause.grace); }
  /// From the loss of their leader.
  [[nodiscard]] Duration longest_life_of_stale_workers() const { return peer_timeout + grace + lease_margin; }
  [[nodiscard]] bool is_step(int stage) const { return stage < steps_before || stage >= first_step_after; }
  /// Where a new attempt begins if that stage is interrupted. Nothing that precedes a step is done again for its sake.
  [[nodiscard]] int stage_to_resume(int stage) const {
    return is_step(stage) || recovery.resumes_stage ? stage : steps_before;
  }
  [[nodiscard]] int most_nodes() const { return nodes - recovery.spares; }
  [[nodiscard]] int least_nodes() const { return recovery.min_nodes > 0 ? recovery.min_nodes : most_nodes(); }
  /// Whether the job can do without some of its nodes.
  [[nodiscard]] bool is_elastic() const { return recovery.min_nodes + recovery.spares > 0 && least_nodes() < nodes; }
  /// Whether another attempt could start while that replica is out of reach.
  [[nodiscard]] bool can_replace(Replica replica) const {
    if (replica.is_leader()) return replicas_return && declared != Counts{};
    return replicas_return || is_elastic();
  }
};

}  // namespace muster
