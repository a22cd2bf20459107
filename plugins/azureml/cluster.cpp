#include "azureml.hpp"

namespace muster::azureml {
namespace {

constexpr int default_port = 6105;  // PyTorch's on Azure ML. The port in AZ_BATCH_MASTER_NODE is Batch's own.
constexpr const char* distributed_config = "AZUREML_CR_DISTRIBUTED_CONFIG";

struct NamedHost {
  std::string source;
  std::string host;
};

// The job's nodes in order, from the first variable that lists them.
std::vector<NamedHost> listed_hosts(const kit::Host& host) {
  std::vector<NamedHost> hosts;
  const Json config = host.object(distributed_config);
  for (const Json& item : config["host_list"].items()) hosts.push_back({distributed_config, item.text()});
  for (const char* variable : {"AZ_BATCH_HOST_LIST", "AZ_BATCH_NODE_LIST", "HOST_LIST", "VC_WORKER_HOSTS"}) {
    if (!hosts.empty()) break;
    for (const std::string& name : split(host.env(variable), ",;")) hosts.push_back({variable, name});
  }
  return hosts;
}

std::optional<int> node_count(const kit::Host& host) {
  for (const char* variable : {"AZUREML_NODE_COUNT", "NODE_COUNT"}) {
    if (const auto count = host.integer(variable, 1, max_replicas)) return count;
  }
  if (const auto hosts = listed_hosts(host); !hosts.empty()) return static_cast<int>(hosts.size());
  return host.integer(host.has("VC_WORKER_NUM") ? "VC_WORKER_NUM" : "AMLARC_NUM_WORKER", 1, max_replicas);
}

std::optional<Endpoint> find_leader(const kit::Host& host, const kit::Ranks& ranks) {
  const auto from = [&](const char* variable) { return NamedHost{variable, host.env(variable)}; };
  const auto hosts = listed_hosts(host);
  const int port = kit::read_master_port(host, default_port);
  std::optional<Endpoint> on_this_machine;
  for (const NamedHost& candidate :
       {from("MASTER_ADDR"), from("AZ_BATCH_MASTER_NODE"), hosts.empty() ? NamedHost{} : hosts[0],
        from("AZ_BATCHAI_MPI_MASTER_NODE"), from("AZ_BATCHAI_JOB_MASTER_NODE_IP"), from("MASTER_IP")}) {
    if (trim(candidate.host).empty()) continue;
    Endpoint leader{parse_endpoint(candidate.source, candidate.host, port).host, port};
    if (ranks.node.count == 1 || !is_loopback(leader.host)) return leader;
    // Loopback is a decoy in a job of several nodes, unless the platform lists loopback nodes, as an emulator does.
    if (hosts.size() > 1 && !on_this_machine) on_this_machine = leader;
  }
  if (on_this_machine || ranks.size == 1) return on_this_machine;
  if (ranks.node.count == 1) return Endpoint{"127.0.0.1", port};
  if (!host.request("options/leader").empty()) return std::nullopt;
  throw input_error("the job has ", ranks.node.count, " nodes, but none of MASTER_ADDR, AZ_BATCH_MASTER_NODE and ",
                    distributed_config, " names a first node that the others can reach");
}

// worker_count may exceed instance_count, so workers with the same host share a node.
Topology from_tf_config(const kit::Host& host) {
  const kit::Cluster cluster = kit::read_cluster("TF_CONFIG", host.object("TF_CONFIG"));
  Topology topology = cluster.topology();
  if (!cluster.replica.is_trainer() || cluster.trainers.empty()) return topology;
  const std::string& own = cluster.trainers[cluster.replica.index].host;
  std::map<std::string, int> nodes;
  NodePlace place{.local_count = 0};
  for (int index = 0; index < cluster.counts.trainer; ++index) {
    const std::string& name = cluster.trainers[index].host;
    nodes.emplace(name, static_cast<int>(nodes.size()));
    if (index == cluster.replica.index) place.local_index = place.local_count;
    if (name == own) ++place.local_count;
  }
  place.index = nodes.at(own);
  place.count = static_cast<int>(nodes.size());
  topology.node = place;
  return topology;
}

// With no launcher's variables, attached Kubernetes still runs the command once in each pod.
kit::Ranks without_distribution(const kit::Host& host, int nodes) {
  if (nodes == 1) return {};
  const Json config = host.object(distributed_config);
  std::string source = config["rank"].text();  // A number, or the name of the variable that holds it.
  if (source.empty()) source = host.has("VK_TASK_INDEX") ? "VK_TASK_INDEX" : "VC_TASK_INDEX";
  int rank = 0;
  if (parse_integer(source)) {
    rank = integer_in(cat(distributed_config, ": rank"), source, 0, nodes - 1);
  } else if (host.has(source)) {
    rank = integer_in(source, host.env(source), 0, nodes - 1);
  } else {
    throw input_error(
        "the job has ", nodes, " nodes (AZUREML_NODE_COUNT or the host list), but no RANK, TF_CONFIG or ",
        "OMPI_COMM_WORLD_RANK; give it a distribution of type pytorch or mpi, or set instance_count to 1");
  }
  return {source, rank, nodes, {rank, nodes, 0, 1}};
}

}  // namespace

Topology read_cluster(const kit::Host& host) {
  const auto nodes = node_count(host);
  // torchrun may run inside any distribution, and the innermost launcher counts.
  auto ranks = host.has("TORCHELASTIC_RUN_ID") ? std::nullopt : kit::read_mpi_ranks(host, nodes);
  if (!ranks) ranks = kit::read_torch_ranks(host, nodes);
  if (!ranks && host.has("TF_CONFIG")) return from_tf_config(host);
  if (!ranks) ranks = without_distribution(host, nodes.value_or(1));
  Topology topology = ranks->topology();
  topology.leader = find_leader(host, *ranks);
  return topology;
}

}  // namespace muster::azureml
