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
    // Not Azure's, but two emulations on one network cannot both have port 6105.
    if (!shape.isolated) env["MASTER_PORT"] = cat(leader.port);
  }
  return env;
}

// TensorFlow's tasks on a node count up from 2222, parameter servers first.
std::vector<int> real_ports(const kit::JobShape& shape, const std::string& distribution) {
  std::vector<int> ports(shape.ports.size(), 6105);
  std::vector<int> next(shape.nodes, 2222);
  if (distribution != "tensorflow") return ports;
  for (int ps = 0; ps < shape.ps; ++ps) ports.at(shape.trainers() + ps) = next[ps % shape.nodes]++;
  for (int worker = 0; worker < shape.trainers(); ++worker) ports.at(worker) = next[worker / shape.replicas_per_node]++;
  return ports;
}

}  // namespace

std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
  const std::string distribution = choose_distribution(shape);
  // Parameter servers share the workers' nodes.
  kit::JobShape shared = shape;
  if (shape.isolated) shared.ports = real_ports(shape, distribution);
  for (int ps = 0; ps < shape.ps; ++ps) shared.hosts.at(shape.nodes + ps) = shape.hosts.at(ps % shape.nodes);

  std::vector<kit::EmulatedReplica> replicas;
  for (const Replica replica : shape.replicas()) {
    const int node = replica.is_trainer() ? shape.machine_of(replica) : replica.index % shape.nodes;
    StringMap env = node_variables(shape, node);
    env.merge(rank_variables(shared, replica, distribution));
    replicas.push_back({cat(replica.is_trainer() ? "process_" : "ps_", replica.index), node, env});
    // A scale set names its machines by a prefix and six digits.
    replicas.back().host_name = cat("aml", shape.job_id, cat(1'000'000 + node).substr(1));
  }
  return replicas;
}

}  // namespace muster::azureml
