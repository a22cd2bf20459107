// A step of a Slurm job: each task that srun starts is a replica.
#include <numeric>

#include "muster/plugin.hpp"
#include "node_lists.hpp"

namespace muster {
namespace {

int needed(const kit::Host& host, const std::string& name, int low, int high) {
  return integer_in(name, host.env(name), low, high);
}

// A batch script has SLURM_PROCID too, and salloc's shell is a step with a reserved id.
bool is_step(const kit::Host& host) {
  constexpr std::int64_t first_reserved_id = 0xFFFFFFF0;
  return host.has("SLURM_STEP_NODELIST") && parse_integer(host.env("SLURM_STEP_ID")).value_or(0) < first_reserved_id;
}

Topology outside_a_step(const kit::Host& host) {
  const int nodes =
      host.integer(host.has("SLURM_JOB_NUM_NODES") ? "SLURM_JOB_NUM_NODES" : "SLURM_NNODES", 1, max_replicas)
          .value_or(1);
  if (nodes > 1)
    throw input_error("this Slurm job has ", nodes,
                      " nodes, but this process is on one; start it with srun, or pass --nodes 1 to run alone");
  return {.job_id = host.env("SLURM_JOB_ID")};
}

const char* task_count_variable(const kit::Host& host) {
  return host.has("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
}

// As the default distribution, in blocks, has it.
int node_of(int task, const std::vector<int>& tasks) {
  int node = 0;
  while (task >= tasks[node]) task -= tasks[node++];
  return node;
}

std::vector<int> tasks_by_node(const kit::Host& host, int nodes) {
  const std::string variable =
      host.has("SLURM_STEP_TASKS_PER_NODE") ? "SLURM_STEP_TASKS_PER_NODE" : "SLURM_TASKS_PER_NODE";
  const std::string total = task_count_variable(host);
  const int tasks = needed(host, total, nodes, max_replicas);
  std::vector<int> counts =
      host.has(variable) ? slurm::expand_counts(variable, host.env(variable)) : std::vector(nodes, tasks / nodes);
  if (std::ssize(counts) != nodes || std::accumulate(counts.begin(), counts.end(), std::int64_t{0}) != tasks) {
    throw input_error(variable, " is ", excerpt(host.env(variable)), "; expected the ", tasks, " tasks of ", total,
                      " on the ", nodes, " nodes of SLURM_STEP_NODELIST");
  }
  return counts;
}

struct Slurm {
  static constexpr const char* name = "slurm";
  static constexpr const char* summary = "Slurm: srun, with one task on each node or several";

  // Another launcher within the job is the innermost, and counts.
  static int score(const kit::Host& host) {
    const bool nested =
        host.has("OMPI_COMM_WORLD_SIZE") || host.has("MPI_LOCALNRANKS") || host.has("TORCHELASTIC_RUN_ID");
    const bool several_tasks = is_step(host) && host.env(task_count_variable(host)) != "1";
    const bool by_hand =
        !several_tasks && (host.has("WORLD_SIZE") || host.has("TF_CONFIG") || host.has("CLUSTER_SPEC"));
    return host.has("SLURM_JOB_ID") && !nested && !by_hand ? MUSTER_SCORE_MATCH - 1 : MUSTER_SCORE_DECLINE;
  }

  static Topology describe(const kit::Host& host) {
    if (!is_step(host)) return outside_a_step(host);
    if (host.integer("SLURM_HET_SIZE", 1, max_replicas).value_or(1) > 1)
      throw input_error("SLURM_HET_SIZE is ", host.env("SLURM_HET_SIZE"), ", but heterogeneous jobs are not supported");
    const Strings nodes = slurm::expand_hosts("SLURM_STEP_NODELIST", host.env("SLURM_STEP_NODELIST"));
    const auto count = static_cast<int>(nodes.size());
    const std::vector<int> tasks = tasks_by_node(host, count);

    Topology topology{.job_id = cat(host.env("SLURM_JOB_ID"), '.', host.env("SLURM_STEP_ID"))};
    topology.counts.trainer = std::accumulate(tasks.begin(), tasks.end(), 0);
    topology.replica.index = needed(host, "SLURM_PROCID", 0, topology.counts.trainer - 1);
    const int node = host.integer("SLURM_NODEID", 0, count - 1).value_or(node_of(topology.replica.index, tasks));
    topology.node = {node, count, needed(host, "SLURM_LOCALID", 0, tasks.at(node) - 1), tasks.at(node)};
    // There task 0 may be on any node, and the others are not told which.
    if (host.env("SLURM_DISTRIBUTION").starts_with("arbitrary"))
      topology.replica.index = std::accumulate(tasks.begin(), tasks.begin() + node, topology.node->local_index);
    // A node's name in Slurm need not resolve, so the user's MASTER_ADDR wins.
    const std::string leader = count == 1 ? "127.0.0.1" : nodes.front();
    topology.leader =
        parse_endpoint("the first node", count > 1 && host.has("MASTER_ADDR") ? host.env("MASTER_ADDR") : leader,
                       kit::read_master_port(host, kit::port_for_job(topology.job_id)));
    topology.habits.replicas_setting = "srun's --ntasks-per-node";
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    if (shape.ps + shape.evaluators > 0 || !shape.distribution.empty())
      throw usage_error("Slurm has no roles and no distributions");
    const std::string list = shape.isolated ? cat("node-[0-", shape.nodes - 1, ']') : join(shape.hosts, ",");
    const std::string counts = cat(shape.replicas_per_node, shape.nodes > 1 ? cat("(x", shape.nodes, ')') : "");
    std::vector<kit::EmulatedReplica> replicas;
    for (const Replica replica : shape.replicas()) {
      const int node = shape.machine_of(replica);
      StringMap env = {{"SLURM_JOB_ID", shape.job_id.substr(shape.job_id.size() / 2)},
                       {"SLURM_STEP_ID", "0"},
                       {"SLURM_JOB_NODELIST", list},
                       {"SLURM_STEP_NODELIST", list},
                       {"SLURM_JOB_NUM_NODES", cat(shape.nodes)},
                       {"SLURM_STEP_NUM_NODES", cat(shape.nodes)},
                       {"SLURM_NTASKS", cat(shape.trainers())},
                       {"SLURM_STEP_NUM_TASKS", cat(shape.trainers())},
                       {"SLURM_TASKS_PER_NODE", counts},
                       {"SLURM_STEP_TASKS_PER_NODE", counts},
                       {"SLURM_PROCID", cat(replica.index)},
                       {"SLURM_NODEID", cat(node)},
                       {"SLURM_LOCALID", cat(replica.index % shape.replicas_per_node)}};
      if (!shape.isolated)
        env["MASTER_PORT"] = cat(shape.ports.front());  // Not Slurm's, but this one is known to be free.
      replicas.push_back(
          {.name = cat("task-", replica.index), .machine = node, .env = env, .host_name = cat("node-", node)});
    }
    return replicas;
  }
};

}  // namespace
}  // namespace muster

MUSTER_PLUGIN(muster::Slurm)
