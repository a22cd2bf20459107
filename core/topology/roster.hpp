// What the rendezvous adds to the topology, for one stage of one attempt.
#pragma once

#include <tuple>

#include "muster/topology.hpp"

namespace muster {

constexpr int max_workers_per_replica = 1024;

struct Round {
  int attempt = 0;
  int stage = 0;

  auto operator<=>(const Round&) const = default;
  static auto fields(auto& self) { return std::tie(self.attempt, self.stage); }
};

/// Each replica offers these ports, and then one for each of its workers.
enum class PortUse : std::uint8_t { torch_store, coordinator, status, first_worker };

struct Member {
  Replica replica;
  int node = 0;  // trainers only, as are the two ranks
  int workers = 1;
  int gpus = 0;
  std::string address;  // the one that its peers can reach
  std::vector<int> ports;
  int first_rank = 0;
  int first_local_rank = 0;

  [[nodiscard]] int ports_needed() const { return static_cast<int>(PortUse::first_worker) + workers; }
  [[nodiscard]] Endpoint endpoint(PortUse use, int worker = 0) const {
    return {address, ports.at(static_cast<std::size_t>(use) + worker)};
  }
  static auto fields(auto& self) {
    return std::tie(self.replica, self.node, self.workers, self.gpus, self.address, self.ports, self.first_rank,
                    self.first_local_rank);
  }
};

struct Roster {
  Round round;
  int restarts = 0;              // used so far; an attempt that ends with a lost replica uses none
  std::vector<Member> trainers;  // by index
  std::vector<Member> servers;   // the parameter servers that take part, by index
  std::vector<int> node_sizes;   // workers on each node

  [[nodiscard]] const Member& leader() const { return trainers.front(); }
  [[nodiscard]] int node_count() const { return static_cast<int>(node_sizes.size()); }
  [[nodiscard]] int world_size() const;
  /// The ranks on a node are consecutive.
  [[nodiscard]] int first_rank_on(int node) const;
  /// Whether everything runs on one machine, as on a laptop or in emulation.
  [[nodiscard]] bool on_loopback() const { return is_loopback(leader().address); }

  static auto fields(auto& self) {
    return std::tie(self.round, self.restarts, self.trainers, self.servers, self.node_sizes);
  }
};

/// Numbers the workers node by node, and fills in the node sizes. Throws an input error if a node has no trainer.
void assign_ranks(Roster& roster);

}  // namespace muster
