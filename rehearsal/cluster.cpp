#include "rehearsal/cluster.hpp"

#include "base/format.hpp"
#include "base/library.hpp"
#include "base/random.hpp"
#include "io/network.hpp"
#include "muster/kit/emulation.hpp"
#include "muster/kit/variables.hpp"
#include "process/gpus.hpp"
#include "process/resources.hpp"
#include "topology/channel.hpp"
#include "topology/document.hpp"

namespace muster {
namespace {

// In a network of its own, the machine at 127.0.0.1 is at 10.77.0.1.
std::string machine_address(int machine, bool isolated) {
  constexpr std::string_view loopback_network = "127.0";
  const std::string address = kit::loopback_address_of(machine);
  return isolated ? "10.77" + address.substr(loopback_network.size()) : address;
}

StringMap plugin_request(const ClusterRequest& request, const Cluster& cluster) {
  constexpr std::uint64_t job_ids = 1'000'000'000'000;  // Every id has 13 digits.
  const kit::JobFile& job = request.job;
  StringMap document = {{"nodes", cat(job.nodes)},
                        {"replicas_per_node", cat(job.replicas_per_node)},
                        {"ps", cat(job.ps)},
                        {"evaluators", cat(job.evaluators)},
                        {"distribution", job.distribution},
                        {"storage", request.outputs_in_storage ? request.storage : ""},
                        {"scratch", cluster.scratch->path()},
                        {"tracking_url", cluster.tracking_server ? "http://" + cluster.tracking_server->text() : ""},
                        {"isolated", request.isolated ? "true" : ""},
                        {"trial", request.trial},
                        {"job_id", cat(job_ids + random_number() % job_ids)}};
  kit::put_list(document, "settings", channel::flatten(job.settings));
  for (int machine = 0; machine < job.nodes + job.ps + job.evaluators; ++machine)
    document[cat("hosts/", machine)] = machine_address(machine, request.isolated);
  for (std::size_t at = 0; at < cluster.ports.size(); ++at) document[cat("ports/", at)] = cat(cluster.ports[at]);
  return document;
}

const kit::Group& group_of(const kit::JobFile& job, std::ptrdiff_t replica) {
  for (const kit::Group& group : job.groups) {
    if (replica < group.replicas) return group;
    replica -= group.replicas;
  }
  throw input_error("the plugin gave a replica no command");
}

void write_files(const StringMap& files, const fs::path& scratch) {
  for (const auto& [name, text] : files) {
    const fs::path path = (scratch / name).lexically_normal();
    if (!path.native().starts_with(scratch.native() + '/'))
      throw input_error("the plugin's file ", name, " is outside the scratch folder");
    make_folder(path.parent_path());
    write_file(path, text);
  }
}

void add_machine(Cluster& cluster, int index, const StringMap& replica) {
  while (std::ssize(cluster.machines) <= index) {
    const auto next = static_cast<int>(cluster.machines.size());
    cluster.machines.push_back({.address = machine_address(next, cluster.isolated), .host_name = cat("node-", next)});
  }
  Machine& machine = cluster.machines[index];
  const std::string& host_name = value_of(replica, "host_name");
  if (!host_name.empty()) machine.host_name = host_name;
  machine.service_name = value_of(replica, "service_name");
  machine.service_ports = list_of(replica, "service_ports");
}

void add_container(Cluster& cluster, const Plugin& plugin, const kit::JobFile& job, const StringMap& replica,
                   const Environment& base) {
  const kit::Group& group = group_of(job, std::ssize(cluster.containers));
  Container& container = cluster.containers.emplace_back();
  container.name = value_of(replica, "name");
  container.machine = integer_in("machine", value_of(replica, "machine"), 0, max_emulated_replicas - 1);
  container.is_init = value_of(replica, "is_init") == "true";
  add_machine(cluster, container.machine, replica);
  write_files(with_prefix(replica, "files/"), cluster.scratch->path());

  Command& command = container.command;
  command.argv = group.command;
  for (const std::string& argument : list_of(replica, "extra_args")) command.argv.push_back(argument);
  command.folder = job.working_folder;
  for (const std::string& folder : list_of(replica, "folders"))
    cluster.folders.insert(fs::path(job.working_folder) / folder);
  // Where names collide, the job file's variables win over the platform's, and those over the user's shell. The
  // replica is described before the shell's are added, so that they cannot change its role.
  command.env = group.env;
  command.env.merge(with_prefix(replica, "env/"));
  if (group.expands_variables) {
    for (std::string& word : command.argv) word = kit::expand_variables(word, command.env);
  }
  const Topology topology = read_topology(plugin.name(), plugin.describe(command.env, {}));
  command.env.insert(base.begin(), base.end());
  container.replica = topology.replica;
  if (topology.replica.is_leader()) cluster.habits = topology.habits;
}

// The user's shell may itself be in a job, whose variables a container would not inherit, so those are removed. Our own
// folder goes first on the PATH, so that the command finds `muster` as it would in an image.
Environment base_environment(const Platforms& platforms, const Environment& env) {
  Environment base = platforms.without_platform_variables(env);
  base.erase(channel::path_variable);
  std::string path = value_of(base, "PATH");
  if (path.empty()) path = "/usr/local/bin:/usr/bin:/bin";
  base["PATH"] = cat(own_executable().parent_path().native(), ':', path);
  return base;
}

// A machine's share of `all`. Of 5 cores, 2 machines get 0-1 and 2-3. If there are too few to go round, the machines
// take turns: of 2 cores, 3 machines get 0, 1 and 0.
template <class T>
std::vector<T> share_of(const std::vector<T>& all, std::size_t machine, std::size_t machines) {
  if (all.size() < machines) return {all[machine % all.size()]};
  const std::size_t each = all.size() / machines;
  const auto first = all.begin() + machine * each;
  return {first, first + each};
}

void share_hardware(Cluster& cluster, const kit::JobFile& job, const Environment& env) {
  const int nodes = job.nodes;
  const std::vector<int> cpus = allowed_cpus();
  const std::vector<int> within_quota(cpus.begin(), cpus.begin() + usable_cpus());
  const Strings gpus = visible_gpus(env);
  const bool enough_gpus = std::ssize(gpus) >= nodes;
  if (!gpus.empty() && !enough_gpus) {
    cluster.notes.push_back(
        cat("there are ", nodes, " nodes but only ", count_of(std::ssize(gpus), "GPU"), ", so no node gets one"));
  }
  if (gpus.empty() && job.groups.front().gpus > 0) {
    cluster.notes.push_back(cat("the job asks for ", count_of(job.groups.front().gpus, "GPU"),
                                " on a node, but there is no GPU here, so `muster run` starts one worker on each"));
  }
  // Only the trainers' nodes get a share, because parameter servers and evaluators mostly wait.
  for (Container& container : cluster.containers) {
    const bool trains = container.machine < nodes;
    if (trains) container.command.cpus = share_of(within_quota, container.machine, nodes);
    if (gpus.empty()) continue;
    Strings own_gpus;
    if (trains && enough_gpus) own_gpus = share_of(gpus, container.machine, nodes);
    container.command.env["CUDA_VISIBLE_DEVICES"] = join(own_gpus, ",");
  }
}

}  // namespace

Cluster build_cluster(const Plugin& plugin, const ClusterRequest& request, const Environment& base) {
  const kit::JobFile& job = request.job;
  const int replicas = job.nodes * job.replicas_per_node + job.ps + job.evaluators;
  if (replicas > max_emulated_replicas)
    throw usage_error("that is ", replicas, " replicas; the emulator starts at most ", max_emulated_replicas);
  raise_open_file_limit();
  Cluster cluster{.isolated = request.isolated, .scratch = std::make_shared<ScratchFolder>(value_of(base, "TMPDIR"))};
  cluster.ports = PortReservation(replicas + 1).ports();
  const int tracking_port = cluster.ports.back();
  cluster.ports.pop_back();
  cluster.storage = request.storage.empty() ? cluster.scratch->path() / "storage" : fs::path(request.storage);
  if (!request.trial.empty()) {
    const char* tracking_host = request.isolated ? gateway_address : "127.0.0.1";
    cluster.tracking_server = {tracking_host, tracking_port};
  }
  StringMap answer;
  try {
    answer = plugin.emulate(plugin_request(request, cluster));
  } catch (const Error& error) {
    throw usage_error(plugin.name(), ": ", error.what());
  }
  make_folder(cluster.storage);

  for (const StringMap& replica : records_of(answer, "replicas")) add_container(cluster, plugin, job, replica, base);
  if (cluster.containers.empty()) throw input_error("the ", plugin.name(), " plugin emulated no replica");
  if (job.grace_seconds > 0) cluster.habits.grace_seconds = job.grace_seconds;
  const MetricSinks& sinks = cluster.habits.metrics;
  if (sinks.mlflow_url.empty()) cluster.tracking_server.reset();
  cluster.reports = cluster.tracking_server ? cluster.scratch->path() / "tracked" : fs::path(sinks.hypertune_file);
  share_hardware(cluster, job, base);
  return cluster;
}

Cluster build_cluster_for_script(const Platforms& platforms, const kit::JobFile& job, const Environment& env) {
  Cluster cluster{.machines = {{}}, .scratch = std::make_shared<ScratchFolder>(value_of(env, "TMPDIR"))};
  const fs::path programs = cluster.scratch->path();
  write_files(job.stand_ins, programs);
  for (const auto& [name, text] : job.stand_ins) fs::permissions(programs / name, fs::perms::owner_all);
  const kit::Group& script = group_of(job, 0);
  Command command{.argv = script.command, .env = script.env};
  command.env.merge(base_environment(platforms, env));
  command.env["PATH"].insert(0, programs.native() + ':');
  cluster.containers = {{.command = command}};
  return cluster;
}

Cluster build_cluster(const Platforms& platforms, const ClusterRequest& request, const Environment& env) {
  return build_cluster(platforms.named(request.platform), request, base_environment(platforms, env));
}

}  // namespace muster
