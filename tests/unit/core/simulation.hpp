// Runs the real Coordinator and Participants against a simulated clock, network and workers.
#pragma once

#include <functional>

#include "rendezvous/messages.hpp"
#include "topology/stop_reason.hpp"

namespace muster::simulation {

/// What a worker of each role fails with. A trainer adds its index.
constexpr int trainers_status = 1;
constexpr int servers_status = 50;
constexpr int evaluators_status = 99;

struct Scenario {
  std::uint64_t seed = 0;
  int trainers = 2;
  int servers = 0;
  int evaluators = 0;
  int stages = 1;
  int faults = 0;           // each a kill, signal or freeze of a random replica at a random time
  int failure_percent = 0;  // of each replica's workers, in each round
  int hang_percent = 0;     // of each trainer's workers, in each round
  Policy policy;
  int replicas_per_node = 1;
  int late = 0;     // trainers, other than the leader, that start at a random time in the first 20 s
  int outages = 0;  // each suspends a random replica or cuts it off, for up to three peer timeouts
  /// What a trainer's workers end with in that roster, in place of chance. Nothing leaves them waiting for the others.
  std::function<std::optional<Outcome>(int node, const Roster&)> result_of;
  /// What a node's part in a probe gives. With nothing it hangs.
  std::function<std::optional<preflight::Reading>(int node, const preflight::Task&, Time now)> reading_of;
  int gpus = 0;  // of each trainer
};

/// The time for which one replica's workers of one round were alive.
struct Shift {
  std::uint64_t leader = 0;  // its incarnation
  Round round;
  Time start{};
  Time end = Time::max();
  std::optional<StopReason> reason;  // for which they were first stopped
};

/// One process. A replica that comes back has another.
struct Life {
  Replica replica;
  bool harmed = false;  // killed, frozen or signalled
  std::vector<Round> rounds;
  std::vector<std::shared_ptr<const Roster>> rosters;  // of those rounds
  std::vector<Shift> shifts;
  std::uint64_t last_leader = 0;  // The incarnation that last gave it a round, if only as a reserve.
  std::uint64_t incarnation = 0;
  std::optional<Outcome> outcome;
  int probes = 0;
  std::size_t bytes = 0;    // sent and received
  int rosters_encoded = 0;  // as the leader
};

/// Stops when every process has exited, been killed or been frozen, or else after a simulated hour.
std::vector<Life> run(const Scenario& scenario);

}  // namespace muster::simulation
