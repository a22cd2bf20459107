// A multi-node parallel job of AWS Batch. A child node is given the variables below. The main node lacks the last one.
//
//   AWS_BATCH_JOB_ID=3f2a#1  AWS_BATCH_JOB_ATTEMPT=1  AWS_BATCH_JOB_NUM_NODES=2  AWS_BATCH_JOB_NODE_INDEX=1
//   AWS_BATCH_JOB_MAIN_NODE_INDEX=0  AWS_BATCH_JOB_MAIN_NODE_PRIVATE_IPV4_ADDRESS=192.0.2.1
#include "muster/plugin.hpp"

namespace muster {
namespace {

constexpr int default_port = 29500;
constexpr const char* count_variable = "AWS_BATCH_JOB_NUM_NODES";
constexpr const char* index_variable = "AWS_BATCH_JOB_NODE_INDEX";
constexpr const char* main_index_variable = "AWS_BATCH_JOB_MAIN_NODE_INDEX";
constexpr const char* main_address_variable = "AWS_BATCH_JOB_MAIN_NODE_PRIVATE_IPV4_ADDRESS";

// The main node leads, whatever its index is, and the others keep their order.
int trainer_of(int node, int main_node) {
  if (node == main_node) return 0;
  return node < main_node ? node + 1 : node;
}

struct AwsBatch {
  static constexpr const char* name = "awsbatch";
  static constexpr const char* summary = "AWS Batch: multi-node parallel jobs";

  static int score(const kit::Host& host) {
    return host.has(count_variable) && !kit::has_ranks_of_its_own(host) ? MUSTER_SCORE_MATCH : MUSTER_SCORE_DECLINE;
  }

  static Topology describe(const kit::Host& host) {
    const int nodes = integer_in(count_variable, host.env(count_variable), 1, max_replicas);
    const int node = integer_in(index_variable, host.env(index_variable), 0, nodes - 1);
    const int main_node = integer_in(main_index_variable, host.env(main_index_variable), 0, nodes - 1);
    const std::string id = host.env("AWS_BATCH_JOB_ID");
    Topology topology{.job_id = id.substr(0, id.find('#'))};
    topology.counts.trainer = nodes;
    topology.replica.index = trainer_of(node, main_node);
    const std::string address = node == main_node ? any_own_address : host.env(main_address_variable);
    topology.leader = parse_endpoint(main_address_variable, address, kit::read_master_port(host, default_port));
    topology.restarts = host.integer("AWS_BATCH_JOB_ATTEMPT", 1, max_replicas).value_or(1) - 1;
    topology.habits.ends_with_leader = true;
    topology.habits.shm_setting = "linuxParameters.sharedMemorySize";
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    shape.require_plain_nodes("AWS Batch");
    std::vector<kit::EmulatedReplica> replicas;
    for (int node = 0; node < shape.nodes; ++node) {
      StringMap env = {{"AWS_BATCH_JOB_ID", cat(shape.job_id, '#', node)},
                       {"AWS_BATCH_JOB_ATTEMPT", "1"},
                       {count_variable, cat(shape.nodes)},
                       {index_variable, cat(node)},
                       {main_index_variable, "0"}};
      if (node > 0) env[main_address_variable] = shape.hosts.front();
      if (!shape.isolated) env["MASTER_PORT"] = cat(shape.ports.front());
      replicas.push_back({.name = cat("node-", node), .machine = node, .env = env, .is_init = true});
    }
    return replicas;
  }
};

}  // namespace
}  // namespace muster

MUSTER_PLUGIN(muster::AwsBatch)
