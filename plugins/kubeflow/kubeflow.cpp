// Kubeflow's PyTorchJob and JAXJob, and Trainer v2's torch and JAX runtimes. A TFJob has only TF_CONFIG, which `local`
// reads. The second pod of two is given one of these sets:
//
//   torch:   PET_NNODES=2  PET_NODE_RANK=1  PET_NPROC_PER_NODE=auto
//            PET_MASTER_ADDR=job-0.invalid  PET_MASTER_PORT=29500
//   JAX:     JAX_NUM_PROCESSES=2  JAX_PROCESS_ID=1  JAX_COORDINATOR_ADDRESS=job-0.invalid:29500
//   JAXJob:  NUM_PROCESSES=2  PROCESS_ID=1  COORDINATOR_ADDRESS=job-0.invalid  COORDINATOR_PORT=6666
#include "kubeflow.hpp"

#include "pod_habits.hpp"

namespace muster::kubeflow {
namespace {

bool is_torch(const kit::Host& host) {
  return host.has("PET_NNODES") && (host.has("PET_MASTER_ADDR") || host.has("PET_RDZV_ENDPOINT"));
}

// What the JAX variables begin with, if they are set: "JAX_" under Trainer v2, and nothing in a JAXJob.
std::optional<std::string> jax_prefix(const kit::Host& host) {
  for (std::string prefix : {"JAX_", ""}) {
    if (host.has(prefix + "NUM_PROCESSES") && host.has(prefix + "PROCESS_ID") &&
        host.has(prefix + "COORDINATOR_ADDRESS"))
      return prefix;
  }
  return std::nullopt;
}

// If an elastic PyTorchJob has a master, its bounds by default count only the workers. But then it also has WORLD_SIZE,
// which is the number of pods, multiplied by the processes in each if the job's own nprocPerNode gives them.
int count_pods_with_master(const kit::Host& host, const Strings& bounds) {
  const int world_size = host.integer("WORLD_SIZE", 1, std::numeric_limits<int>::max()).value_or(1);
  const bool counts_pods = bounds[0] == bounds[1] && parse_integer(bounds[1]) == world_size - 1;
  const std::int64_t per_pod = parse_integer(host.env("PET_NPROC_PER_NODE")).value_or(1);
  const bool counts_processes = !counts_pods && per_pod > 0 && world_size % per_pod == 0;
  const std::int64_t pods = counts_processes ? world_size / per_pod : world_size;
  return integer_in("WORLD_SIZE", cat(pods), 1, max_replicas);
}

// An elastic job has MIN:MAX in place of a number. Its pods beyond the fewest may come later, or never.
void count_nodes(const kit::Host& host, Topology& topology) {
  const std::string written = host.env("PET_NNODES");
  const Strings bounds = split(written, ":");
  int& nodes = topology.counts.trainer;
  if (bounds.size() != 2) {
    nodes = integer_in("PET_NNODES", written, 1, max_replicas);
    return;
  }
  const int most = integer_in("the end of PET_NNODES", bounds[1], 1, max_replicas);
  const int fewest = integer_in("the start of PET_NNODES", bounds[0], 1, most);
  const bool has_master = host.has("RANK") && host.has("WORLD_SIZE") && host.has("PET_MASTER_ADDR");
  nodes = has_master ? count_pods_with_master(host, bounds) : most;
  if (fewest < most) topology.min_nodes = std::min(fewest, nodes);
}

int node_rank(const kit::Host& host, int nodes) {
  const std::string pod = host.env("HOSTNAME");
  const bool has_rank = host.has("PET_NODE_RANK");
  // An elastic job has no master and no ranks, but its pods are numbered, as in job-worker-3.
  if (!has_rank && contains(pod, "-worker-")) {
    const std::string number = pod.substr(pod.rfind('-') + 1);
    return integer_in("the end of HOSTNAME", number, 0, nodes - 1);
  }
  if (!has_rank && nodes == 1) return 0;
  return integer_in("PET_NODE_RANK", host.env("PET_NODE_RANK"), 0, nodes - 1);
}

// In a PyTorchJob, WORLD_SIZE counts processes while RANK counts pods, so the place is read from neither.
Topology from_torch(const kit::Host& host) {
  Topology topology;
  count_nodes(host, topology);
  topology.replica.index = node_rank(host, topology.counts.trainer);
  const std::string source = host.has("PET_MASTER_ADDR") ? "PET_MASTER_ADDR" : "PET_RDZV_ENDPOINT";
  const int port = host.integer("PET_MASTER_PORT", 1, max_port).value_or(trainer_port);
  topology.leader = parse_endpoint(source, host.env(source), port);
  // `auto`, `cpu` and `gpu` are left to Muster, which counts the container's share and not the host's cores.
  if (parse_integer(host.env("PET_NPROC_PER_NODE")))
    topology.workers = host.integer("PET_NPROC_PER_NODE", 1, max_replicas).value_or(0);
  // Only a PyTorchJob with a master sets RANK, and such a job is over when its master exits.
  topology.habits.ends_with_leader = host.has("RANK");
  // The restartPolicy is OnFailure by default. Where a lost pod ends the job instead, that ends the wait for it too.
  topology.habits.replicas_return = true;
  return topology;
}

Topology from_jax(const kit::Host& host, const std::string& prefix) {
  Topology topology;
  topology.counts.trainer = host.integer(prefix + "NUM_PROCESSES", 1, max_replicas).value_or(1);
  topology.replica.index = host.integer(prefix + "PROCESS_ID", 0, topology.counts.trainer - 1).value_or(0);
  const std::string source = prefix + "COORDINATOR_ADDRESS";
  const int port = host.integer("COORDINATOR_PORT", 1, max_port).value_or(jax_job_port);
  topology.leader = parse_endpoint(source, host.env(source), port);
  topology.habits.replicas_return = !prefix.empty();  // A TrainJob's do.
  return topology;
}

Topology read_place(const kit::Host& host) {
  const auto prefix = jax_prefix(host);
  if (is_torch(host) || !prefix) return from_torch(host);
  return from_jax(host, *prefix);
}

struct Kubeflow {
  static constexpr const char* name = "kubeflow";
  static constexpr const char* summary = "Kubeflow: PyTorchJob and Trainer v2";

  // Users set these variables on other platforms too, so the clouds and Slurm outscore this plugin. Within torchrun the
  // variables have been acted on already.
  static int score(const kit::Host& host) {
    if (!is_torch(host) && !jax_prefix(host)) return MUSTER_SCORE_DECLINE;
    if (host.has("TORCHELASTIC_RUN_ID")) return MUSTER_SCORE_DECLINE;
    return MUSTER_SCORE_MATCH - 2;
  }

  static Topology describe(const kit::Host& host) {
    Topology topology = read_place(host);
    topology.job_id = topology.leader->host;  // No variable names the job, but the leader's host name contains it.
    kubernetes::add_pod_habits(host, topology.habits);
    return topology;
  }

  static constexpr auto emulate = kubeflow::emulate;
  static constexpr bool reads_yaml_1_1 = true;
  static constexpr auto recognises = kubeflow::recognises;
  static constexpr auto read_job = kubeflow::read_job;
};

}  // namespace
}  // namespace muster::kubeflow

MUSTER_PLUGIN(muster::kubeflow::Kubeflow)
