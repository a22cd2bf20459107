// `deepspeed` starts the other nodes by ssh. With --no_ssh, which came in 0.14.5, it starts only its own line of a host
// file, whose names need not resolve:
//
//   deepspeed --no_ssh --hostfile hosts --node_rank 1 --master_addr a.invalid --master_port 29500 train.py
//
//   node-0 slots=8
//   node-1 slots=8
#include <numeric>

#include "frameworks/launchers/flags.hpp"
#include "frameworks/launchers/known.hpp"

namespace muster::frameworks {
namespace {

const FlagSyntax deepspeed_syntax = {
    .switches = {"bind_cores_to_rank", "elastic_training", "force_multi", "help", "module", "no_local_rank",
                 "no_python", "no_ssh", "no_ssh_check", "quiet", "save_pid"},
    .aliases = {{"H", "hostfile"},
                {"i", "include"},
                {"e", "exclude"},
                {"q", "quiet"},
                {"h", "help"},
                {"num_accelerators", "num_gpus"}},
    .shortened = {"exclude", "hostfile", "include", "master_addr", "master_port", "node_rank", "num_gpus",
                  "num_nodes"}};

using Devices = std::vector<int>;

Devices first_devices(int count) {
  Devices devices(count);
  std::iota(devices.begin(), devices.end(), 0);
  return devices;
}

// Empty unless all are numbers, since DeepSpeed cannot name a GPU by its UUID.
Devices devices_in(std::string_view list) {
  Devices devices;
  for (const std::string& id : split(list, ",")) {
    devices.push_back(number_or(id, -1));
    if (devices.back() < 0) return {};
  }
  return devices;
}

// From such as `localhost:0,1` or `a:0,1@b:2,3`. A filter with an entry for each node is taken to be in their order.
Devices devices_in_filter(const std::string& filter, const LauncherCluster& cluster) {
  const Strings entries = split(filter, "@");
  if (entries.empty()) return {};
  const std::string& entry = std::ssize(entries) == cluster.nodes() ? entries[cluster.node] : entries.front();
  return contains(entry, ":") ? devices_in(entry.substr(entry.find(':') + 1)) : Devices{};
}

std::vector<int> slots_in_hostfile(const LauncherFlags& flags, const fs::path& folder = {}) {
  constexpr std::string_view key = "slots=";
  std::vector<int> slots;
  for (const std::string& line : split(read_file(folder / flags.value("hostfile").value_or("")).value_or(""), "\n")) {
    if (line.starts_with('#') || !contains(line, key)) continue;
    slots.push_back(number_or(line.substr(line.find(key) + key.size()), 0));
  }
  return slots;
}

LauncherClaim read_deepspeed(const Strings& arguments, const Environment& /*env*/, const fs::path& folder) {
  const LauncherFlags flags(arguments, deepspeed_syntax);
  LauncherClaim claim{.program = flags.program(), .procs = number_or(flags.value("num_gpus").value_or(""), 0)};
  if (!flags.has("no_ssh")) return claim;
  claim.nodes = std::max(1, static_cast<int>(slots_in_hostfile(flags, folder).size()));
  claim.node = number_or(flags.value("node_rank").value_or(""), 0);
  claim.address = flags.value("master_addr").value_or("");
  claim.port = number_or(flags.value("master_port").value_or(""), 0);
  return claim;
}

// The devices of each node. Only this node's own are known by number; of the others', the count is all that matters.
std::vector<Devices> devices_by_node(const LauncherFlags& flags, const Environment& env,
                                     const LauncherCluster& cluster) {
  Devices own = devices_in_filter(flags.value("include").value_or(""), cluster);
  int count = static_cast<int>(own.size());
  if (count == 0) count = number_or(flags.value("num_gpus").value_or(""), 0);
  const std::vector<int> slots = slots_in_hostfile(flags);
  if (count == 0 && !slots.empty()) count = slots.front();
  if (own.empty()) own = devices_in(value_of(env, "CUDA_VISIBLE_DEVICES"));

  const Devices excluded = devices_in_filter(flags.value("exclude").value_or(""), cluster);
  if (!excluded.empty()) {
    if (own.empty()) own = first_devices(std::max(count, cluster.gpus));
    std::erase_if(own, [&](int device) { return std::ranges::count(excluded, device) > 0; });
    count = static_cast<int>(own.size());
  }

  std::vector<Devices> nodes;
  for (const int procs : cluster.procs_by_node)
    nodes.push_back(first_devices(cluster.is_count_binding || count == 0 ? procs : count));
  Devices& here = nodes.at(cluster.node);
  if (own.size() >= here.size()) std::copy_n(own.begin(), here.size(), here.begin());
  return nodes;
}

Correction correct_deepspeed(const Strings& arguments, const Environment& env, const LauncherCluster& cluster) {
  LauncherFlags flags(arguments, deepspeed_syntax);
  const std::vector<Devices> nodes = devices_by_node(flags, env, cluster);
  std::string hosts;
  Strings filter;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    hosts += cat("node-", node, " slots=", std::ranges::max(nodes[node]) + 1, '\n');
    filter.push_back(cat("node-", node, ':', join(nodes[node], ",")));
  }
  for (const char* name : {"num_nodes", "num_gpus", "exclude", "launcher", "launcher_args"}) flags.remove(name);

  // With a host file it replaces CUDA_VISIBLE_DEVICES by the slots' numbers, so any other devices must be named.
  const Devices& own = nodes.at(cluster.node);
  if (own == first_devices(static_cast<int>(own.size()))) {
    flags.remove("include");
  } else {
    flags.set("include", join(filter, "@"));
  }
  const std::string hostfile = cat(cluster.scratch, "/hostfile-", cluster.port);
  flags.set("hostfile", hostfile);
  if (cluster.nodes() > 1) {
    flags.set("no_ssh");
    flags.set("node_rank", cat(cluster.node));
  } else {
    // One node needs no --no_ssh, and so works with older releases too.
    flags.set("no_ssh_check");
    flags.remove("force_multi");
    flags.replace("node_rank", "0");
  }
  flags.set("master_addr", cluster.address);
  flags.set("master_port", cat(cluster.port));

  Correction correction = flags.correction(env);
  correction.files[hostfile] = hosts;
  return correction;
}

}  // namespace

Launcher deepspeed_launcher() { return {.name = "deepspeed", .read = read_deepspeed, .correct = correct_deepspeed}; }

}  // namespace muster::frameworks
