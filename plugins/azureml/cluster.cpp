// Finds a replica's place in its job. Which variables say that depends on the job's `distribution`. The second node of
// two is given:
//
//   always:      AZUREML_NODE_COUNT=2  AZ_BATCH_MASTER_NODE=a.invalid:6000  AZ_BATCH_HOST_LIST=a.invalid,b.invalid
//   pytorch:     RANK=1  WORLD_SIZE=2  NODE_RANK=1  LOCAL_RANK=0  MASTER_ADDR=a.invalid  MASTER_PORT=6105
//   mpi:         OMPI_COMM_WORLD_RANK=1  OMPI_COMM_WORLD_SIZE=2  AZ_BATCHAI_MPI_MASTER_NODE=a.invalid
//   tensorflow:  TF_CONFIG={"cluster": {"worker": ["a.invalid:2222", "b.invalid:2222"]},
//                           "task": {"type": "worker", "index": 1}}
//
// On an attached Kubernetes cluster there are no AZ_BATCH_* variables, and these stand in for them:
//
//   AZUREML_CR_DISTRIBUTED_CONFIG={"rank": "VK_TASK_INDEX", "host_list": ["a.invalid", "b.invalid"]}  VK_TASK_INDEX=1
#include "azureml.hpp"

namespace muster::azureml {
namespace {

// This is the port that Azure ML gives PyTorch. The one in AZ_BATCH_MASTER_NODE belongs to Azure Batch itself.
constexpr int default_port = 6105;
constexpr const char* distributed_config = "AZUREML_CR_DISTRIBUTED_CONFIG";

struct NamedHost {
  std::string source;  // the variable that named it, for messages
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
  const auto hosts = listed_hosts(host);
  if (!hosts.empty()) return static_cast<int>(hosts.size());
  const char* variable = host.has("VC_WORKER_NUM") ? "VC_WORKER_NUM" : "AMLARC_NUM_WORKER";
  return host.integer(variable, 1, max_replicas);
}

// Everything that may name the first node, most trusted first. Those that are not set are blank.
std::vector<NamedHost> leader_candidates(const kit::Host& host, const std::vector<NamedHost>& listed) {
  std::vector<NamedHost> candidates;
  for (const char* variable : {"MASTER_ADDR", "AZ_BATCH_MASTER_NODE"})
    candidates.push_back({variable, host.env(variable)});
  if (!listed.empty()) candidates.push_back(listed.front());
  for (const char* variable : {"AZ_BATCHAI_MPI_MASTER_NODE", "AZ_BATCHAI_JOB_MASTER_NODE_IP", "MASTER_IP"})
    candidates.push_back({variable, host.env(variable)});
  return candidates;
}

// In a job of several nodes a loopback address cannot lead to the first one, so such candidates are passed over. The
// exception is a host list whose nodes are all on this machine, as the emulator's are.
std::optional<Endpoint> find_leader(const kit::Host& host, const kit::Ranks& ranks) {
  const auto hosts = listed_hosts(host);
  const int port = kit::read_master_port(host, default_port);
  std::optional<Endpoint> on_this_machine;
  for (const NamedHost& candidate : leader_candidates(host, hosts)) {
    if (trim(candidate.host).empty()) continue;
    Endpoint leader = parse_endpoint(candidate.source, candidate.host, port);
    leader.port = port;
    if (ranks.node.count == 1 || !is_loopback(leader.host)) return leader;
    if (hosts.size() > 1 && !on_this_machine) on_this_machine = leader;
  }
  if (on_this_machine) return on_this_machine;
  if (ranks.size == 1) return std::nullopt;
  if (ranks.node.count == 1) return Endpoint{"127.0.0.1", port};
  if (!host.request("options/leader").empty()) return std::nullopt;  // The host fills it in from --leader.
  throw input_error("the job has ", ranks.node.count, " nodes, but none of MASTER_ADDR, AZ_BATCH_MASTER_NODE and ",
                    distributed_config, " names a first node that the others can reach");
}

// worker_count may exceed instance_count, so workers with the same host share a node.
Topology from_tf_config(const kit::Host& host) {
  const kit::Cluster cluster = kit::read_cluster("TF_CONFIG", host.object("TF_CONFIG"));
  Topology topology = cluster.topology();
  if (!cluster.replica.is_trainer() || cluster.trainers.empty()) return topology;
  const std::string& own_host = cluster.trainers[cluster.replica.index].host;
  std::map<std::string, int> node_of_host;  // Nodes are numbered in the order in which their hosts first appear.
  NodePlace place{.local_count = 0};
  for (int index = 0; index < cluster.counts.trainer; ++index) {
    const std::string& name = cluster.trainers[index].host;
    const int next_node = static_cast<int>(node_of_host.size());
    node_of_host.try_emplace(name, next_node);
    if (index == cluster.replica.index) place.local_index = place.local_count;
    if (name == own_host) ++place.local_count;
  }
  place.index = node_of_host.at(own_host);
  place.count = static_cast<int>(node_of_host.size());
  topology.node = place;
  return topology;
}

// With no launcher's variables, attached Kubernetes still runs the command once in each pod.
kit::Ranks without_distribution(const kit::Host& host, int nodes) {
  if (nodes == 1) return {};
  const Json config = host.object(distributed_config);
  // `rank` holds either a number or the name of the variable that has the number.
  std::string source = config["rank"].text();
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
  return {.source = source, .rank = rank, .size = nodes, .node = {.index = rank, .count = nodes}};
}

}  // namespace

Topology read_cluster(const kit::Host& host) {
  const auto nodes = node_count(host);
  // torchrun may run inside any distribution. Its ranks then count processes that MPI's ranks know nothing about.
  std::optional<kit::Ranks> ranks;
  if (!host.has("TORCHELASTIC_RUN_ID")) ranks = kit::read_mpi_ranks(host, nodes);
  if (!ranks) ranks = kit::read_torch_ranks(host, nodes);
  if (!ranks && host.has("TF_CONFIG")) return from_tf_config(host);
  if (!ranks) ranks = without_distribution(host, nodes.value_or(1));
  Topology topology = ranks->topology();
  topology.leader = find_leader(host, *ranks);
  return topology;
}

}  // namespace muster::azureml
