// `deepspeed` starts the other nodes by ssh. With --no_ssh, which came in 0.14.5, it starts only its own line of a host
// file, whose names need not resolve:
//
//   deepspeed --no_ssh --hostfile hosts --node_rank 1 --master_addr a.invalid --master_port 29500 train.py
//
//   node-0 slots=8
//   node-1 slots=8
#include <numeric>

#include "frameworks/launchers/deepspeed_env.hpp"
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

struct HostLine {
  std::string name;
  int slots = 0;
};

std::vector<HostLine> read_hostfile(const LauncherFlags& flags, const fs::path& folder = {}) {
  constexpr std::string_view key = "slots=";
  std::vector<HostLine> hosts;
  for (const std::string& line : split(read_file(folder / flags.value("hostfile").value_or("")).value_or(""), "\n")) {
    const Strings words = split(line, " \t\r");
    if (words.size() < 2 || words[0].starts_with('#') || !words[1].starts_with(key)) continue;
    hosts.push_back({words[0], number_or(words[1].substr(key.size()), 0)});
  }
  return hosts;
}

// What the launcher's own settings say of each node's devices. Settings that list as many hosts as the job has nodes
// are taken to be in their order. Of any others, the first host stands for every node.
class DeviceSettings {
 public:
  DeviceSettings(const LauncherFlags& flags, const Environment& env, const LauncherCluster& cluster)
      : flags_(flags),
        cluster_(cluster),
        hosts_(read_hostfile(flags)),
        visible_(devices_in(value_of(env, "CUDA_VISIBLE_DEVICES"))) {}

  // Only this node's own devices are known by number; of the others', the count is all that matters.
  [[nodiscard]] Devices of_node(int node) const {
    Devices named = in_filter("include", node);
    int count = static_cast<int>(named.size());
    if (count == 0) count = number_or(flags_.value("num_gpus").value_or(""), 0);
    if (count == 0 && !hosts_.empty()) count = hosts_.at(lists_every_node() ? node : 0).slots;
    if (named.empty()) named = visible_;

    const Devices excluded = in_filter("exclude", node);
    if (!excluded.empty()) {
      if (named.empty()) named = first_devices(count > 0 ? count : cluster_.gpus);
      std::erase_if(named, [&](int device) { return std::ranges::count(excluded, device) > 0; });
      count = static_cast<int>(named.size());
    }
    Devices devices = first_devices(cluster_.is_count_binding || count == 0 ? cluster_.procs_by_node.at(node) : count);
    if (node == cluster_.node && named.size() >= devices.size())
      std::copy_n(named.begin(), devices.size(), devices.begin());
    return devices;
  }

 private:
  [[nodiscard]] bool lists_every_node() const { return std::ssize(hosts_) == cluster_.nodes(); }

  // From such as `localhost:0,1` or `a:0,1@b:2,3`.
  [[nodiscard]] Devices in_filter(const char* flag, int node) const {
    const Strings entries = split(flags_.value(flag).value_or(""), "@");
    if (entries.empty()) return {};
    std::string entry = entries.at(std::ssize(entries) == cluster_.nodes() ? node : 0);
    if (lists_every_node()) {
      const auto own =
          std::ranges::find_if(entries, [&](const auto& one) { return one.starts_with(hosts_[node].name + ':'); });
      entry = own == entries.end() ? "" : *own;
    }
    return contains(entry, ":") ? devices_in(entry.substr(entry.find(':') + 1)) : Devices{};
  }

  const LauncherFlags& flags_;
  const LauncherCluster& cluster_;
  std::vector<HostLine> hosts_;
  Devices visible_;
};

LauncherClaim read_deepspeed(const Strings& arguments, const Environment& /*env*/, const fs::path& folder) {
  const LauncherFlags flags(arguments, deepspeed_syntax);
  LauncherClaim claim{.program = flags.program(), .procs = number_or(flags.value("num_gpus").value_or(""), 0)};
  if (!flags.has("no_ssh")) return claim;
  claim.nodes = std::max(1, static_cast<int>(read_hostfile(flags, folder).size()));
  claim.node = number_or(flags.value("node_rank").value_or(""), 0);
  claim.address = flags.value("master_addr").value_or("");
  claim.port = number_or(flags.value("master_port").value_or(""), 0);
  return claim;
}

Correction correct_deepspeed(const Strings& arguments, const Environment& env, const LauncherCluster& cluster) {
  LauncherFlags flags(arguments, deepspeed_syntax);
  const DeviceSettings settings(flags, env, cluster);
  std::vector<Devices> nodes(cluster.nodes());
  for (int node = 0; node < cluster.nodes(); ++node) nodes[node] = settings.of_node(node);
  std::string hosts;
  Strings filter;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    hosts += cat("node-", node, " slots=", std::ranges::max(nodes[node]) + 1, '\n');
    filter.push_back(cat("node-", node, ':', join(nodes[node], ",")));
  }
  // Its launchers for MPI and Slurm pass no --local_rank, so a script that was written for them may not know it.
  const bool would_leave_node = cluster.nodes() > 1 || flags.has("force_multi") || read_hostfile(flags).size() > 1;
  if (would_leave_node && upper(flags.value("launcher").value_or("pdsh")) != "PDSH") flags.set("no_local_rank");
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
  if (would_leave_node) {
    for (const std::string& file : export_as_deepspeed_does(correction.env))
      correction.changes.push_back(cat("the variables in ", file, " were set"));
  }
  return correction;
}

}  // namespace

Launcher deepspeed_launcher() { return {.name = "deepspeed", .read = read_deepspeed, .correct = correct_deepspeed}; }

// It exits with its worker's negative code, which wraps around: 247 for SIGKILL.
//
//   [2026-03-01 09:30:00,250] [ERROR] [launch.py:325:sigkill_handler] ['python', 'train.py'] exits with return code =
//   -9
int read_deepspeed_signal(const Strings& output, Exit launchers_exit) {
  constexpr int statuses = 256;
  const int signal = statuses - launchers_exit.code;
  const std::string ending = cat("] exits with return code = -", signal);
  const auto tells_of_it = [&](const std::string& line) { return trim(line).ends_with(ending); };
  return std::ranges::any_of(output, tells_of_it) ? signal : 0;
}

}  // namespace muster::frameworks
