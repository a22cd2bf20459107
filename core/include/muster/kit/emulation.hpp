// The two sides of `emulate`: the job that is asked for, and the replicas that the platform would start for it.
#pragma once

#include "muster/kit/document.hpp"
#include "muster/kit/host.hpp"

namespace muster::kit {

/// Where a machine of an emulation is, unless it is isolated. Machine 250 begins the next block, with 127.0.1.1.
inline std::string loopback_address_of(int machine) {
  constexpr int hosts_per_block = 250;
  return cat("127.0.", machine / hosts_per_block, '.', machine % hosts_per_block + 1);
}

struct JobShape {
  int nodes = 1;  // the trainers' machines
  int replicas_per_node = 1;
  int ps = 0;
  int evaluators = 0;
  std::string distribution;  // "" for the platform's default
  std::string job_id;
  std::string trial;
  std::string storage;       // a folder for the job's outputs, or ""
  std::string scratch;       // a folder for the platform's own files
  std::string tracking_url;  // of an MLflow server that a trial may report to
  StringMap settings;        // from the job file
  bool isolated = false;     // each machine has a network of its own, so any name and port will do
  Strings hosts;             // an address for each machine: nodes + ps + evaluators
  std::vector<int> ports;    // a free port for each replica

  [[nodiscard]] int trainers() const { return nodes * replicas_per_node; }
  [[nodiscard]] Counts counts() const { return {trainers(), ps, evaluators}; }

  /// For a platform that has nothing else. Throws a usage error that names it.
  void require_plain_nodes(std::string_view platform) const {
    if (replicas_per_node > 1 || ps + evaluators > 0 || !distribution.empty())
      throw usage_error(platform, " starts one replica on each node, and has no roles and no distributions");
  }

  /// Every replica: trainers, then parameter servers, then evaluators.
  [[nodiscard]] std::vector<Replica> replicas() const {
    std::vector<Replica> all;
    for (const Role role : {Role::trainer, Role::ps, Role::evaluator}) {
      for (int index = 0; index < counts().of(role); ++index) all.push_back({role, index});
    }
    return all;
  }

  /// Where a replica runs if each parameter server and evaluator has a machine to itself.
  [[nodiscard]] int machine_of(Replica replica) const {
    if (replica.is_trainer()) return replica.index / replicas_per_node;
    const int first_of_role = replica.role == Role::ps ? nodes : nodes + ps;
    return first_of_role + replica.index;
  }

  [[nodiscard]] Endpoint endpoint_of(Replica replica) const {
    // The ports are in the order of replicas(), where the other roles follow the trainers.
    int position = replica.index;
    if (!replica.is_trainer()) position = trainers() + machine_of(replica) - nodes;
    return {hosts.at(machine_of(replica)), ports.at(position)};
  }

  [[nodiscard]] Strings addresses_of(Role role) const {
    Strings addresses;
    for (int index = 0; index < counts().of(role); ++index) addresses.push_back(endpoint_of({role, index}).text());
    return addresses;
  }
};

struct EmulatedReplica {
  std::string name;  // the label of its output
  int machine = 0;
  StringMap env;
  Strings extra_args;  // what the platform appends to the command
  StringMap files;     // to write before it starts: by path, within the scratch folder

  // The rest matters only on an isolated machine.
  std::string host_name;
  std::string service_name;  // the name that the platform advertises, if it is not the host's
  Strings service_ports;     // the only ones that it forwards
  bool is_init = false;      // the command is PID 1

  Strings folders;  // those that the platform makes within the working folder
};

inline JobShape read_job_shape(const Host& host) {
  const auto count = [&](const std::string& key) { return integer_in(key, host.request(key), 0, max_replicas); };
  JobShape shape;
  shape.nodes = count("nodes");
  shape.replicas_per_node = count("replicas_per_node");
  shape.ps = count("ps");
  shape.evaluators = count("evaluators");
  shape.distribution = host.request("distribution");
  shape.job_id = host.request("job_id");
  shape.storage = host.request("storage");
  shape.trial = host.request("trial");
  shape.scratch = host.request("scratch");
  shape.tracking_url = host.request("tracking_url");
  shape.settings = host.request_map("settings");
  shape.isolated = host.request("isolated") == "true";
  shape.hosts = host.request_list("hosts");
  for (const std::string& port : host.request_list("ports"))
    shape.ports.push_back(integer_in("ports", port, 1, max_port));
  return shape;
}

inline StringMap to_document(const std::vector<EmulatedReplica>& replicas) {
  StringMap document;
  for (std::size_t index = 0; index < replicas.size(); ++index) {
    const EmulatedReplica& replica = replicas[index];
    const std::string key = cat("replicas/", index);
    put_map(document, key,
            {{"name", replica.name},
             {"machine", cat(replica.machine)},
             {"host_name", replica.host_name},
             {"service_name", replica.service_name},
             {"is_init", replica.is_init ? "true" : "false"}});
    put_list(document, key + "/service_ports", replica.service_ports);
    put_list(document, key + "/folders", replica.folders);
    put_map(document, key + "/files", replica.files);
    put_map(document, key + "/env", replica.env);
    put_list(document, key + "/extra_args", replica.extra_args);
  }
  return document;
}

}  // namespace muster::kit
