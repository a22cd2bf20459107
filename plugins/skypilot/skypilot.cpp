// The `run` command of a SkyPilot task. The second node of two is given these, with a line for each address:
//
//   SKYPILOT_NUM_NODES=2  SKYPILOT_NODE_RANK=1  SKYPILOT_NODE_IPS=$'192.0.2.1\n192.0.2.2'  SKYPILOT_TASK_ID=sky-heron_1
#include "muster/plugin.hpp"

namespace muster {
namespace {

constexpr const char* rank_variable = "SKYPILOT_NODE_RANK";
constexpr const char* count_variable = "SKYPILOT_NUM_NODES";
constexpr const char* addresses_variable = "SKYPILOT_NODE_IPS";
constexpr const char* id_variable = "SKYPILOT_TASK_ID";

struct SkyPilot {
  static constexpr const char* name = "skypilot";
  static constexpr const char* summary = "SkyPilot tasks and managed jobs";

  // A task's `setup` has the count too, but no rank.
  static int score(const kit::Host& host) {
    return host.has(rank_variable) && !kit::has_ranks_of_its_own(host) ? MUSTER_SCORE_MATCH : MUSTER_SCORE_DECLINE;
  }

  static Topology describe(const kit::Host& host) {
    const int nodes = integer_in(count_variable, host.env(count_variable), 1, max_replicas);
    Topology topology{.job_id = host.env(id_variable)};
    topology.counts.trainer = nodes;
    topology.replica.index = integer_in(rank_variable, host.env(rank_variable), 0, nodes - 1);
    const Strings addresses = split(host.env(addresses_variable), " \n");
    // Several tasks may share a cluster's nodes, so each has a port of its own.
    const int port = kit::read_master_port(host, kit::port_for_job(topology.job_id));
    if (nodes > 1) topology.leader = parse_endpoint(addresses_variable, addresses.empty() ? "" : addresses[0], port);
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    shape.require_plain_nodes("SkyPilot");
    std::vector<kit::EmulatedReplica> replicas;
    for (int node = 0; node < shape.nodes; ++node) {
      StringMap env = {{id_variable, "sky-" + shape.job_id},
                       {count_variable, cat(shape.nodes)},
                       {rank_variable, cat(node)},
                       {addresses_variable, join(shape.hosts, "\n")}};
      if (!shape.isolated) env["MASTER_PORT"] = cat(shape.ports.front());
      replicas.push_back({.name = node == 0 ? "head" : cat("worker", node), .machine = node, .env = env});
    }
    return replicas;
  }
};

}  // namespace
}  // namespace muster

MUSTER_PLUGIN(muster::SkyPilot)
