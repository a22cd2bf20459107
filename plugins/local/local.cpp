// The plugin for when there is no platform. The second replica of two may be told so in any of these ways:
//
//   options:  --nodes 2 --node-rank 1 --leader a.invalid:29500
//   mpirun:   OMPI_COMM_WORLD_RANK=1  OMPI_COMM_WORLD_SIZE=2  OMPI_COMM_WORLD_LOCAL_SIZE=2
//   by hand:  RANK=1  WORLD_SIZE=2  MASTER_ADDR=a.invalid  MASTER_PORT=29500
//   by hand:  TF_CONFIG={"cluster": {"worker": ["a.invalid:2222", "b.invalid:2222"]},
//                        "task": {"type": "worker", "index": 1}}
//
// With none of them, as on a laptop, it is a job of one.
#include "muster/plugin.hpp"
#include "pod_habits.hpp"

namespace muster {
namespace {

constexpr int default_port = 29500;

bool has_cluster_options(const kit::Host& host) { return !host.request("options/nodes").empty(); }

// The leader is left out, because the host fills it in from --leader on every platform.
Topology from_options(const kit::Host& host) {
  Topology topology;
  topology.counts.trainer = integer_in("--nodes", host.request("options/nodes"), 1, max_replicas);
  topology.replica.index = integer_in("--node-rank", host.request("options/node-rank"), 0, topology.counts.trainer - 1);
  return topology;
}

enum class Launcher : std::uint8_t { mpirun, other };

Topology from_ranks(const kit::Host& host, const kit::Ranks& ranks, Launcher launcher) {
  Topology topology = ranks.topology();
  if (launcher == Launcher::mpirun) {
    topology.habits.replicas_setting = "mpirun's processes per node";
    const char* job_variable = host.has("PMIX_NAMESPACE") ? "PMIX_NAMESPACE" : "PMI_KVSNAME";
    topology.job_id = host.env(job_variable);
  } else {
    topology.habits.replicas_setting = "the launcher's processes per node";
  }
  const int fallback_port = topology.job_id.empty() ? default_port : kit::port_for_job(topology.job_id);
  const int port = kit::read_master_port(host, fallback_port);
  if (host.has("MASTER_ADDR")) {
    topology.leader = parse_endpoint("MASTER_ADDR", host.env("MASTER_ADDR"), port);
  } else if (launcher == Launcher::mpirun && ranks.node.count == 1) {
    topology.leader = {"127.0.0.1", port};
  } else if (ranks.size > 1 && host.request("options/leader").empty()) {
    throw input_error(
        ranks.source, " is ", ranks.size,
        ", but nothing says where rank 0 is; set MASTER_ADDR and MASTER_PORT, or pass --leader HOST:PORT");
  }
  return topology;
}

void refuse_if_set(const kit::Host& host, const char* name) {
  if (!host.has(name)) return;
  throw input_error(name, " is ", excerpt(host.env(name)),
                    ", so this looks like one replica of several, but no plugin ",
                    "knows the platform; pass --nodes, --node-rank and --leader, or --nodes 1 to run alone");
}

// These variables show that some platform started several replicas. Running each as a job of one would waste the
// cluster and look like success.
void refuse_unknown_clusters(const kit::Host& host) {
  for (const char* size : {"SLURM_STEP_NUM_TASKS", "PET_NNODES", "AWS_BATCH_JOB_NUM_NODES", "JAX_NUM_PROCESSES",
                           "DMLC_NUM_WORKER", "AZUREML_NODE_COUNT", "MV2_COMM_WORLD_SIZE"}) {
    if (trim(host.env(size)) != "1") refuse_if_set(host, size);
  }
  // A Slurm batch script has the next two as well, but it runs once, as task 0 and outside any step.
  if (host.env("SLURM_NTASKS") != "1" && host.has("SLURM_STEP_NODELIST")) refuse_if_set(host, "SLURM_NTASKS");
  if (host.env("SLURM_PROCID") != "0") refuse_if_set(host, "SLURM_PROCID");
  if (contains(host.env("SM_HOSTS"), ",")) refuse_if_set(host, "SM_HOSTS");
}

Topology from_environment(const kit::Host& host) {
  // torchrun may itself have been started by another launcher. Then only its own ranks describe this process.
  const bool under_torchrun = host.has("TORCHELASTIC_RUN_ID");
  if (!under_torchrun) {
    if (const auto ranks = kit::read_mpi_ranks(host)) return from_ranks(host, *ranks, Launcher::mpirun);
  }
  // A cluster is preferred to RANK, because RANK cannot tell a trainer from a parameter server.
  for (const char* variable : {"TF_CONFIG", "CLUSTER_SPEC"}) {
    const kit::Cluster cluster = kit::read_cluster(variable, host.object(variable));
    if (!cluster.trainers.empty() && !under_torchrun) return cluster.topology();
  }
  if (const auto ranks = kit::read_torch_ranks(host)) return from_ranks(host, *ranks, Launcher::other);
  refuse_unknown_clusters(host);
  return {};
}

StringMap emulated_variables(const kit::JobShape& shape, Replica replica, const std::string& distribution) {
  if (distribution == "tensorflow") return {{"TF_CONFIG", kit::write_cluster(shape, replica).dump()}};
  StringMap env = kit::write_torch_ranks(shape.endpoint_of({}), replica.index, shape.trainers());
  if (distribution == "mpi") {
    env.erase("RANK");
    env.erase("WORLD_SIZE");
    env.merge(kit::write_mpi_ranks(shape, replica.index));
  } else if (shape.replicas_per_node > 1) {
    env["LOCAL_RANK"] = cat(replica.index % shape.replicas_per_node);
    env["LOCAL_WORLD_SIZE"] = cat(shape.replicas_per_node);
  }
  return env;
}

struct Local {
  static constexpr const char* name = "local";
  static constexpr const char* summary = "A laptop, mpirun, RANK or TF_CONFIG set by hand, or --nodes";

  static int score(const kit::Host& host) {
    return has_cluster_options(host) ? MUSTER_SCORE_EXPLICIT : MUSTER_SCORE_FALLBACK;
  }

  static Topology describe(const kit::Host& host) {
    Topology topology = has_cluster_options(host) ? from_options(host) : from_environment(host);
    if (kubernetes::is_pod(host)) kubernetes::add_pod_habits(host, topology.habits);
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    const bool has_roles = shape.ps + shape.evaluators > 0;
    std::string distribution = shape.distribution;
    if (distribution.empty()) distribution = has_roles ? "tensorflow" : "pytorch";
    if (distribution != "mpi" && distribution != "pytorch" && distribution != "tensorflow") {
      throw usage_error("--distribution is ", excerpt(distribution), "; expected mpi, pytorch or tensorflow");
    }
    if (has_roles && distribution != "tensorflow")
      throw usage_error("--ps and --evaluators need --distribution tensorflow");
    if (shape.replicas_per_node > 1 && distribution == "tensorflow") {
      throw usage_error("--replicas-per-node needs --distribution mpi or pytorch, and no --ps or --evaluators");
    }
    std::vector<kit::EmulatedReplica> replicas;
    for (const Replica replica : shape.replicas()) {
      replicas.push_back({.name = cat(role_name(replica.role), '-', replica.index),
                          .machine = shape.machine_of(replica),
                          .env = emulated_variables(shape, replica, distribution)});
    }
    return replicas;
  }
};

}  // namespace
}  // namespace muster

MUSTER_PLUGIN(muster::Local)
