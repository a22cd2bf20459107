// All that core knows of launchers: programs, such as torchrun, that start a node's workers themselves.
#pragma once

#include <set>
#include <tuple>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "topology/channel.hpp"

namespace muster {

/// Where the Python start-up hook is, below the installation.
constexpr const char* python_hook_folder = "lib/muster/python";

/// launcher_variable's value for a command whose launcher has been given the job's cluster, or is meant to do without.
/// The hook makes that "running" when the launcher starts.
constexpr const char* launcher_is_settled = "settled";
/// The same for a side job, whose worlds and failures are not the job's. The hook makes that "aside".
constexpr const char* launcher_is_set_aside = "set aside";
/// Its value for a program that only has a launcher's name.
constexpr const char* launcher_is_none = "none";

enum class LauncherPolicy : std::uint8_t {
  correct,
  leave,        // --raw-args
  independent,  // Each is a job of its own.
};

/// The job as a launcher must be told of it.
struct LauncherCluster {
  int node = 0;
  std::vector<int> procs_by_node;  // For a launcher that has no count of its own.
  bool is_count_binding = false;   // --procs-per-node was given, and overrules the launcher's own.
  int gpus = 0;                    // On this node.
  std::string address;             // The leader's.
  int port = 0;                    // A free one there.
  std::string own_address;
  std::string scratch;  // A folder for any file that the launcher needs.

  [[nodiscard]] int nodes() const { return static_cast<int>(procs_by_node.size()); }
  [[nodiscard]] int procs() const { return procs_by_node.at(node); }
  static auto fields(auto& self) {
    return std::tie(self.node, self.procs_by_node, self.is_count_binding, self.gpus, self.address, self.port,
                    self.own_address, self.scratch);
  }
};

/// The world that a launcher would build if it were left as it is.
struct LauncherClaim {
  std::string name;
  Strings program;  // What it runs, with the arguments.
  int nodes = 1;    // 0 if its settings make no world at all.
  int node = -1;    // -1 if the nodes are numbered as they meet.
  int procs = 0;    // On this node; 0 if it counts the devices.
  std::string address;
  int port = 0;
  bool is_private = false;  // It listens where no other node can find it.

  /// Such as "torchrun train.py". Copies of one launch have the same title on every node.
  [[nodiscard]] std::string title() const {
    if (program.empty()) return name;
    return cat(name, ' ', fs::path(program.front()).filename().native());
  }
  /// The program's options without their values, which may well differ between nodes.
  [[nodiscard]] Strings option_names() const {
    Strings names;
    for (const std::string& word : program) {
      if (word.starts_with("--")) names.push_back(word.substr(0, word.find('=')));
    }
    return names;
  }
  static auto fields(auto& self) {
    return std::tie(self.name, self.program, self.nodes, self.node, self.procs, self.address, self.port,
                    self.is_private);
  }
};

/// What a launcher asks its replica before it starts.
struct LauncherRequest {
  LauncherClaim claim;
  bool wants_peers = false;  // Its own flags ask for several nodes, whatever its variables say.
  static auto fields(auto& self) { return std::tie(self.claim, self.wants_peers); }
};

struct LauncherAnswer {
  enum class Order : std::uint8_t {
    take_cluster,
    run_alone,  // Without the cluster that its variables describe.
    run_as_it_is,
  };

  Order order = Order::run_as_it_is;
  bool is_side_job = false;
  LauncherCluster cluster;
  static auto fields(auto& self) { return std::tie(self.order, self.is_side_job, self.cluster); }
};

/// What a look at the processes below a replica's copies of the command has found.
struct ScanFindings {
  /// A launcher that runs without the start-up hook having asked.
  struct Unhooked {
    int copy = 0;
    LauncherClaim claim;
  };

  std::vector<Unhooked> unhooked;    // Each is told once.
  bool is_port_used = false;         // Something has met on the job's port.
  std::set<int> serving_rendezvous;  // The copies with one of the framework's rendezvous threads outside any launcher.
  std::set<int> busy;                // The copies with a process that is not asleep.
  int launchers_starting = 0;        // Those that the hook holds, or is about to.
  int scan = 0;                      // The last one that was asked for before these were found.
};

/// A launcher's arguments and variables, made to describe the job.
struct Correction {
  Strings arguments;
  Environment env;
  StringMap files;  // By path. They must be written before it starts.
  Strings changes;  // Such as "--nnodes 1 became 2".
};

struct Launcher {
  std::string name;
  /// Where its own arguments begin in the command. 0 if it is in a script, where they are not known yet.
  std::size_t arguments_at = 0;

  /// These two may read the files that the arguments name. `folder` is the launcher's working folder, if it is not
  /// ours.
  LauncherClaim (*read)(const Strings& arguments, const Environment& env, const fs::path& folder) = nullptr;
  /// Null for one that reaches other nodes only by ssh, as mpirun does.
  Correction (*correct)(const Strings& arguments, const Environment& env, const LauncherCluster& cluster) = nullptr;

  [[nodiscard]] bool spans_nodes() const { return correct != nullptr; }
  [[nodiscard]] Strings arguments_in(const Strings& command) const {
    return {command.begin() + static_cast<std::ptrdiff_t>(arguments_at), command.end()};
  }
  [[nodiscard]] LauncherClaim claim_of(const Strings& command, const Environment& env,
                                       const fs::path& folder = {}) const {
    LauncherClaim claim = read(arguments_in(command), env, folder);
    claim.name = name;
    return claim;
  }
};

/// What a command's words and its shell scripts show, before it runs.
struct CommandFacts {
  std::optional<Launcher> launcher;  // One that it is sure to run.
  Strings for_rank_0;                // The titles of the launchers that a script runs only there.
  std::string task_runner;           // Such as "make", if the command ends in one.
  bool needs_rank = false;           // A script reads RANK or WORLD_SIZE, and has no value of its own for it.
  bool has_shell = false;
  bool may_trap_user_signals = false;            // A shell script speaks of SIGUSR1 or SIGUSR2.
  std::map<std::string, std::uint64_t> scripts;  // A hash of each shell or Python script, by its path.
};

/// It looks for the scripts in `folder`.
using FactFinder = CommandFacts (*)(const Strings& command, const fs::path& folder);

/// The launcher that a process with these arguments is.
using LauncherRecogniser = std::optional<Launcher> (*)(const Strings& argv);

}  // namespace muster
