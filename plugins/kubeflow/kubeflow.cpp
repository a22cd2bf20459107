// Kubeflow's PyTorchJob and JAXJob, and Trainer v2's torch and JAX runtimes. A TFJob has only TF_CONFIG, which `local`
// reads.
#include "muster/plugin.hpp"

namespace muster {
namespace {

constexpr int pytorch_job_port = 23456;
constexpr int jax_job_port = 6666;
constexpr int trainer_port = 29500;

bool is_torch(const kit::Host& host) {
  return host.has("PET_NNODES") && (host.has("PET_MASTER_ADDR") || host.has("PET_RDZV_ENDPOINT"));
}
// Trainer v2 has the prefix, and a JAXJob does not.
std::optional<std::string> jax_prefix(const kit::Host& host) {
  for (std::string prefix : {"JAX_", ""}) {
    if (host.has(prefix + "NUM_PROCESSES") && host.has(prefix + "PROCESS_ID") &&
        host.has(prefix + "COORDINATOR_ADDRESS"))
      return prefix;
  }
  return std::nullopt;
}

int count_nodes(const kit::Host& host) {
  const Strings bounds = split(host.env("PET_NNODES"), ":");
  if (bounds.size() == 2 && bounds[0] != bounds[1]) {
    throw input_error("PET_NNODES is ", excerpt(host.env("PET_NNODES")),
                      ", but Muster needs a fixed number of nodes; make minReplicas and maxReplicas equal");
  }
  return integer_in("PET_NNODES", bounds.size() == 2 ? bounds[0] : host.env("PET_NNODES"), 1, max_replicas);
}

// WORLD_SIZE counts processes while RANK counts pods, so neither is used.
Topology from_torch(const kit::Host& host) {
  Topology topology;
  const int nodes = topology.counts.trainer = count_nodes(host);
  // An elastic job has no master and no ranks, but its pods are numbered.
  const std::string pod = host.env("HOSTNAME");
  const bool by_name = !host.has("PET_NODE_RANK") && contains(pod, "-worker-");
  if (by_name || nodes > 1 || host.has("PET_NODE_RANK"))
    topology.replica.index = by_name ? integer_in("the end of HOSTNAME", pod.substr(pod.rfind('-') + 1), 0, nodes - 1)
                                     : integer_in("PET_NODE_RANK", host.env("PET_NODE_RANK"), 0, nodes - 1);
  const std::string source = host.has("PET_MASTER_ADDR") ? "PET_MASTER_ADDR" : "PET_RDZV_ENDPOINT";
  topology.leader =
      parse_endpoint(source, host.env(source), host.integer("PET_MASTER_PORT", 1, max_port).value_or(trainer_port));
  // `auto`, `cpu` and `gpu` are left to Muster, which counts the container's share and not the host's cores.
  if (parse_integer(host.env("PET_NPROC_PER_NODE")))
    topology.workers = host.integer("PET_NPROC_PER_NODE", 1, max_replicas).value_or(0);
  topology.habits.ends_with_leader = host.has("RANK");  // A PyTorchJob's master decides it.
  return topology;
}

Topology from_jax(const kit::Host& host, const std::string& prefix) {
  Topology topology;
  topology.counts.trainer = host.integer(prefix + "NUM_PROCESSES", 1, max_replicas).value_or(1);
  topology.replica.index = host.integer(prefix + "PROCESS_ID", 0, topology.counts.trainer - 1).value_or(0);
  topology.leader = parse_endpoint(prefix + "COORDINATOR_ADDRESS", host.env(prefix + "COORDINATOR_ADDRESS"),
                                   host.integer("COORDINATOR_PORT", 1, max_port).value_or(jax_job_port));
  return topology;
}

struct Kubeflow {
  static constexpr const char* name = "kubeflow";
  static constexpr const char* summary = "Kubeflow: PyTorchJob and Trainer v2";

  // Users set these variables on other platforms too, and within torchrun they have been used already.
  static int score(const kit::Host& host) {
    return (is_torch(host) || jax_prefix(host)) && !host.has("TORCHELASTIC_RUN_ID") ? MUSTER_SCORE_MATCH - 2
                                                                                    : MUSTER_SCORE_DECLINE;
  }

  static Topology describe(const kit::Host& host) {
    const auto jax = jax_prefix(host);
    Topology topology = is_torch(host) || !jax ? from_torch(host) : from_jax(host, *jax);
    topology.job_id = topology.leader->host;  // It has the job's name in it.
    topology.habits.shm_setting = "an emptyDir volume with `medium: Memory` at /dev/shm";
    if (host.file("/dev/termination-log")) topology.habits.failure_file = "/dev/termination-log";
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    const bool is_v1 = shape.distribution == "pytorchjob";
    if (!is_v1 && !shape.distribution.empty() && shape.distribution != "trainer")
      throw usage_error("--distribution is ", excerpt(shape.distribution), "; expected trainer or pytorchjob");
    if (shape.replicas().size() > shape.hosts.size() || shape.ps + shape.evaluators > 0)
      throw usage_error("these jobs have one replica in each pod, and no other roles");
    const auto pod = [&](int node) {
      const std::string in_v1 = node == 0 ? "master-0" : cat("worker-", node - 1);
      return "job-" + (is_v1 ? in_v1 : cat("node-0-", node));
    };
    // The services are headless, so a name is its pod's own address.
    const auto address = [&](int node) { return pod(node) + (is_v1 ? "" : ".job"); };
    const Endpoint leader =
        shape.isolated ? Endpoint{address(0), is_v1 ? pytorch_job_port : trainer_port} : shape.endpoint_of({});
    std::vector<kit::EmulatedReplica> replicas;
    for (int node = 0; node < shape.nodes; ++node) {
      StringMap env = is_v1 ? kit::write_torch_ranks(leader, node, shape.nodes) : StringMap{};
      env.insert({{"PET_NNODES", cat(shape.nodes)},
                  {"PET_NODE_RANK", cat(node)},
                  {"PET_NPROC_PER_NODE", "auto"},
                  {"PET_MASTER_ADDR", leader.host},
                  {"PET_MASTER_PORT", cat(leader.port)}});
      replicas.push_back({.name = pod(node), .machine = node, .env = env, .host_name = address(node), .is_init = true});
    }
    return replicas;
  }
};

}  // namespace
}  // namespace muster

MUSTER_PLUGIN(muster::Kubeflow)
