// What the rendezvous adds to the topology, for one stage of one attempt.
#pragma once

#include <map>
#include <tuple>

#include "muster/topology.hpp"

namespace muster {

constexpr int max_workers_per_replica = 1024;

/// One stage of one attempt. Each has a roster and processes of its own.
struct Round {
  int attempt = 0;
  int stage = 0;

  auto operator<=>(const Round&) const = default;
  /// Stages are counted from 1 for people, and attempts as MUSTER_ATTEMPT counts them.
  [[nodiscard]] std::string text() const { return cat("attempt ", attempt, ", stage ", stage + 1); }
  static auto fields(auto& self) { return std::tie(self.attempt, self.stage); }
};

/// What a replica brings to the rendezvous.
struct Offer {
  Replica replica;  // Its identity, which comes from the platform and never changes.
  int node = 0;     // The platform's number for its node; trainers only.
  int workers = 1;
  int procs = 1;  // The workers that a launcher would start here, if it has no count of its own.
  int gpus = 0;
  std::uint64_t cores = 0;  // A fingerprint of the cores that it may run on.
  std::string address;      // The one that its peers can reach.
  std::vector<int> ports;   // Those that its framework asks for, and then one for each worker.

  static auto fields(auto& self) {
    return std::tie(self.replica, self.node, self.workers, self.procs, self.gpus, self.cores, self.address, self.ports);
  }
};

/// A replica in one round's roster. Its place comes from who else is there, and not from its identity: of trainers 0
/// and 2 with four workers each, trainer 2 is node 1, and has the ranks 4 to 7.
struct Member {
  Replica replica;
  int procs = 1;
  int gpus = 0;
  std::uint64_t cores = 0;
  std::string address;
  std::vector<int> ports;
  int platforms_node = 0;  // Reports name this one, since `node` passes to another when the job shrinks.

  // Its place. A parameter server has only the one worker.
  int node = 0;
  int workers = 1;
  int first_rank = 0;
  int first_local_rank = 0;

  static auto fields(auto& self) {
    return std::tie(self.replica, self.procs, self.gpus, self.cores, self.address, self.ports, self.platforms_node,
                    self.node, self.workers, self.first_rank, self.first_local_rank);
  }
};

struct Roster {
  Round round;
  bool opens_attempt = true;     // Its stage need not be the first then.
  int restarts = 0;              // used so far; an attempt that ends with a lost replica uses none
  std::uint64_t secret = 0;      // random, and known only to the replicas; for a framework that wants a password
  std::vector<Member> trainers;  // in the order of their identities
  std::vector<Member> servers;   // the parameter servers that take part, likewise
  std::vector<int> node_sizes;   // workers on each node

  /// Null for a replica that is not awaited, such as an evaluator.
  [[nodiscard]] const Member* find(Replica replica) const;
  /// The trainer with rank 0, at whose address the workers meet. It is the leader, unless that one's node is unfit.
  [[nodiscard]] const Member& head() const { return *std::ranges::find(trainers, 0, &Member::first_rank); }
  [[nodiscard]] bool is_head(Replica replica) const { return head().replica == replica; }
  [[nodiscard]] int node_count() const { return static_cast<int>(node_sizes.size()); }
  [[nodiscard]] int world_size() const;
  /// The ranks on a node are consecutive.
  [[nodiscard]] int first_rank_on(int node) const;
  /// The workers that share a trainer's cores. Replicas that were each bound to their own share none.
  [[nodiscard]] int workers_on_cores_of(const Member& member) const;
  /// Whether everything runs on one machine, as on a laptop or in emulation.
  [[nodiscard]] bool on_loopback() const { return is_loopback(head().address); }

  static auto fields(auto& self) {
    return std::tie(self.round, self.opens_attempt, self.restarts, self.secret, self.trainers, self.servers,
                    self.node_sizes);
  }
};

/// The nodes that stand in for others, and for which, by the platform's numbers.
using StandIns = std::map<int, int>;

/// Gives each replica its place. Nodes are numbered without gaps, and workers node by node. A stand-in comes where the
/// node that it replaces would, so that the others keep their ranks.
Roster make_roster(std::vector<Offer> offers, const StandIns& stand_ins = {});

}  // namespace muster
