// The variables that Azure ML would give each replica of a job. cluster.cpp has a sample of them.
#include "azureml.hpp"

namespace muster::azureml {
namespace {

std::string choose_distribution(const kit::JobShape& shape) {
  std::string distribution = shape.distribution;
  if (distribution.empty() && shape.ps > 0) distribution = "tensorflow";
  if (distribution.empty()) distribution = shape.trainers() > 1 ? "pytorch" : "none";
  if (distribution != "mpi" && distribution != "pytorch" && distribution != "tensorflow" && distribution != "none") {
    throw usage_error("--distribution is ", excerpt(distribution), "; expected mpi, pytorch, tensorflow or none");
  }
  if (shape.evaluators > 0) throw usage_error("Azure ML has no evaluators; leave out --evaluators");
  if (shape.ps > 0 && distribution != "tensorflow") throw usage_error("--ps needs --distribution tensorflow");
  if (shape.trainers() > 1 && distribution == "none") {
    throw usage_error("a job without a distribution is one process; use --distribution mpi, pytorch or tensorflow");
  }
  return distribution;
}

StringMap node_variables(const kit::JobShape& shape, int node) {
  StringMap env = {{"AZUREML_RUN_ID", "emulated_" + shape.job_id},
                   {"AZUREML_EXPERIMENT_ID", "00000000-0000-4000-8000-000000000000"},
                   {"AZUREML_ARM_PROJECT_NAME", "emulated"},
                   {"AZUREML_NODE_COUNT", cat(shape.nodes)}};
  if (shape.nodes > 1) {
    const Strings hosts(shape.hosts.begin(), shape.hosts.begin() + shape.nodes);
    env.insert({{"AZUREML_CR_NODE_RANK", cat(node)},
                {"AZ_BATCH_MASTER_NODE", hosts.front() + ":6000"},
                {"AZ_BATCH_HOST_LIST", join(hosts, ",")},
                {"AZ_BATCH_NODE_LIST", join(hosts, ";")},
                {"AZ_BATCH_IS_CURRENT_NODE_MASTER", node == 0 ? "true" : "false"}});
  }
  if (!shape.trial.empty()) {
    env.insert({{"MLFLOW_TRACKING_URI", shape.tracking_url},
                {"MLFLOW_RUN_ID", "trial"},
                {"MLFLOW_EXPERIMENT_ID", "0"},
                {"MLFLOW_TRACKING_TOKEN", ""}});
  }
  if (!shape.storage.empty()) env["AZURE_ML_OUTPUT_model"] = shape.storage + "/model";
  return env;
}

// Parameter servers have no machines of their own here. They are dealt out to the workers' nodes in turn.
int node_of(const kit::JobShape& shape, Replica replica) {
  if (replica.is_trainer()) return shape.machine_of(replica);
  return replica.index % shape.nodes;
}

// A scale set names its machines by a prefix and six digits.
std::string scale_set_name(const kit::JobShape& shape, int node) {
  const std::string six_digits = cat(1'000'000 + node).substr(1);
  return cat("aml", shape.job_id, six_digits);
}

StringMap rank_variables(const kit::JobShape& shape, Replica replica, const std::string& distribution) {
  const Endpoint leader = shape.endpoint_of({});
  StringMap env;
  if (distribution == "tensorflow") {
    env["TF_CONFIG"] = kit::write_cluster(shape, replica, {.primary = ""}).dump();
  } else if (distribution == "pytorch") {
    env = kit::write_torch_ranks(leader, replica.index, shape.trainers());
    env["NODE_RANK"] = cat(shape.machine_of(replica));
    env["LOCAL_RANK"] = cat(replica.index % shape.replicas_per_node);
  } else if (distribution == "mpi") {
    env = kit::write_mpi_ranks(shape, replica.index);
    env["AZ_BATCHAI_MPI_MASTER_NODE"] = leader.host;
    // Azure ML does not set this under MPI, but two emulations on one network cannot both have the default port.
    if (!shape.isolated) env["MASTER_PORT"] = cat(leader.port);
  }
  return env;
}

// The service's port for each replica. TensorFlow's tasks on a node count up from 2222, parameter servers first.
std::vector<int> real_ports(const kit::JobShape& shape, const std::string& distribution) {
  constexpr int master_port = 6105;
  constexpr int first_task_port = 2222;
  std::vector<int> ports(shape.ports.size(), master_port);
  if (distribution != "tensorflow") return ports;

  std::vector<int> next_port(shape.nodes, first_task_port);
  for (const Role role : {Role::ps, Role::trainer}) {
    const int first_position = role == Role::ps ? shape.trainers() : 0;
    for (int index = 0; index < shape.counts().of(role); ++index) {
      const int node = node_of(shape, {role, index});
      ports.at(first_position + index) = next_port[node];
      ++next_port[node];
    }
  }
  return ports;
}

}  // namespace

std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
  const std::string distribution = choose_distribution(shape);
  kit::JobShape placed = shape;
  if (shape.isolated) placed.ports = real_ports(shape, distribution);
  for (int index = 0; index < shape.ps; ++index) {
    const Replica server{Role::ps, index};
    placed.hosts.at(shape.machine_of(server)) = shape.hosts.at(node_of(shape, server));
  }

  std::vector<kit::EmulatedReplica> replicas;
  for (const Replica replica : shape.replicas()) {
    kit::EmulatedReplica emulated;
    emulated.name = cat(replica.is_trainer() ? "process_" : "ps_", replica.index);
    emulated.machine = node_of(shape, replica);
    emulated.env = node_variables(shape, emulated.machine);
    emulated.env.merge(rank_variables(placed, replica, distribution));
    emulated.host_name = scale_set_name(shape, emulated.machine);
    emulated.folders = {"outputs", "logs"};
    replicas.push_back(emulated);
  }
  return replicas;
}

}  // namespace muster::azureml
