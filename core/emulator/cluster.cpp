#include "emulator/cluster.hpp"

#include "base/format.hpp"
#include "base/library.hpp"
#include "base/random.hpp"
#include "io/network.hpp"
#include "muster/kit/document.hpp"
#include "process/resources.hpp"
#include "topology/channel.hpp"
#include "topology/document.hpp"

namespace muster {
namespace {

StringMap plugin_request(const ClusterRequest& request, const std::vector<int>& ports) {
  constexpr std::uint64_t job_ids = 1'000'000'000'000;
  constexpr int hosts_per_block = 250;
  StringMap document = {{"nodes", cat(request.nodes)},
                        {"replicas_per_node", cat(request.replicas_per_node)},
                        {"ps", cat(request.ps)},
                        {"evaluators", cat(request.evaluators)},
                        {"distribution", request.distribution},
                        {"storage", request.storage},
                        {"job_id", cat(job_ids + random_number() % job_ids)}};
  for (int machine = 0; machine < request.nodes + request.ps + request.evaluators; ++machine) {
    document[cat("hosts/", machine)] = cat("127.0.", machine / hosts_per_block, '.', machine % hosts_per_block + 1);
  }
  for (std::size_t at = 0; at < ports.size(); ++at) document[cat("ports/", at)] = cat(ports[at]);
  return document;
}

// What a container would not inherit from the user's shell goes, and `muster` is found as in an image.
Environment base_environment(const Platforms& platforms, const Environment& env) {
  Environment base = platforms.without_platform_variables(env);
  base.erase(channel::path_variable);
  const std::string& path = value_of(base, "PATH");
  base["PATH"] =
      cat(own_executable().parent_path().native(), ':', path.empty() ? "/usr/local/bin:/usr/bin:/bin" : path);
  return base;
}

// A machine's share of `all`. If there is too little to go round, machines take turns at single items.
template <class T>
std::vector<T> share_of(const std::vector<T>& all, std::size_t machine, std::size_t machines) {
  if (all.size() < machines) return {all[machine % all.size()]};
  const std::size_t each = all.size() / machines;
  return {all.begin() + machine * each, all.begin() + (machine + 1) * each};
}

void share_hardware(Cluster& cluster, int nodes, const Environment& env) {
  const std::vector<int> cpus = allowed_cpus();
  const std::vector<int> within_quota(cpus.begin(), cpus.begin() + usable_cpus());
  const Strings gpus = visible_gpus(env);
  const bool enough_gpus = std::ssize(gpus) >= nodes;
  if (!gpus.empty() && !enough_gpus) {
    cluster.notes.push_back(
        cat("there are ", nodes, " nodes but only ", count_of(std::ssize(gpus), "GPU"), ", so no node gets one"));
  }
  // Among the trainers' nodes. Parameter servers and evaluators mostly wait.
  for (Container& container : cluster.containers) {
    const bool trains = container.machine < nodes;
    if (trains) container.command.cpus = share_of(within_quota, container.machine, nodes);
    if (gpus.empty()) continue;
    container.command.env["CUDA_VISIBLE_DEVICES"] =
        trains && enough_gpus ? join(share_of(gpus, container.machine, nodes), ",") : "";
  }
}

}  // namespace

Cluster build_cluster(const Platforms& platforms, const ClusterRequest& request, const Environment& env) {
  const int replicas = request.nodes * request.replicas_per_node + request.ps + request.evaluators;
  if (replicas > max_emulated_replicas)
    throw usage_error("that is ", replicas, " replicas; the emulator starts at most ", max_emulated_replicas);
  const Plugin& plugin = platforms.named(request.platform);
  raise_open_file_limit();
  StringMap answer;
  try {
    answer = plugin.emulate(plugin_request(request, PortReservation(replicas).ports()));
  } catch (const Error& error) {
    throw usage_error(plugin.name(), ": ", error.what());
  }

  Cluster cluster;
  const Environment base = base_environment(platforms, env);
  for (;;) {
    const StringMap replica = with_prefix(answer, cat("replicas/", cluster.containers.size(), '/'));
    if (replica.empty()) break;
    Container& container = cluster.containers.emplace_back();
    container.name = value_of(replica, "name");
    container.machine = integer_in("machine", value_of(replica, "machine"), 0, replicas - 1);
    container.command.argv = request.command;
    for (const std::string& argument : list_of(replica, "extra_args")) container.command.argv.push_back(argument);
    container.command.env = with_prefix(replica, "env/");
    const Topology topology = read_topology(plugin.name(), plugin.describe(container.command.env, {}));
    container.command.env.insert(base.begin(), base.end());
    container.replica = topology.replica;
    cluster.habits = topology.habits;
    cluster.machines = std::max(cluster.machines, container.machine + 1);
  }
  if (cluster.containers.empty()) throw input_error("the ", plugin.name(), " plugin emulated no replica");
  share_hardware(cluster, request.nodes, env);
  return cluster;
}

}  // namespace muster
