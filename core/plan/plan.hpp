// From a roster to the processes that one replica starts. Making a plan changes nothing on the machine.
#pragma once

#include "base/environment.hpp"
#include "launch/launcher.hpp"
#include "plan/shield.hpp"
#include "topology/roster.hpp"

namespace muster {

/// A process to start.
struct Launch {
  enum class Kind : std::uint8_t {
    worker,   // the stage needs it to succeed
    service,  // it must last until the stage ends
    probe,    // it ends, with 0, when the services are ready
    setup,    // a command of --setup
    health_check,
  };

  Kind kind = Kind::worker;
  std::string name;  // such as "rank 3"; its label, and what reports call it
  int rank = -1;     // trainers' workers only
  Strings argv;
  Environment env;
  std::vector<int> ignored_signals;
  bool is_step = false;  // a worker that runs a command of --before or --after
};

/// How to tell that the services are ready: an HTTP server reports at least `count` under `key`, in a JSON object at
/// `path`.
struct ReadinessProbe {
  Endpoint server;
  std::string path;
  std::string key;
  int count = 0;
};

struct Plan {
  std::vector<Launch> launches;
  std::optional<ReadinessProbe> probe;  // The workers start only once it has passed.
  StringMap files;                      // By path. They are written before anything starts.
  Strings notes;
  Strings warnings;
};

/// One of the commands that the job runs in order.
struct Stage {
  Strings command;
  CommandFacts facts;
  bool is_per_node = false;            // It starts its own workers, so each node runs one copy.
  bool is_per_node_by_choice = false;  // The user has said so.
  std::string standby_obstacle;        // Under --standby: why no interpreter can wait to run it, or "".
  Shield shield;
  std::string step_name;  // Such as "before", for a command that runs once for the whole job. Otherwise "".

  [[nodiscard]] bool is_step() const { return !step_name.empty(); }
  /// The launcher or task runner for whose sake it runs per node, or "".
  [[nodiscard]] std::string starter() const {
    if (facts.launcher) return facts.launcher->name;
    return is_per_node ? facts.task_runner : "";
  }
};

struct Framework;
struct ProgramKnowledge;

/// Everything that a plan depends on.
struct PlanInput {
  const Framework& framework;
  const ProgramKnowledge& programs;
  const Topology& topology;
  const Roster& roster;
  const Environment& inherited;
  Stage stage;
  int procs_per_node = 0;         // 0: neither the user nor the platform has said
  bool is_count_binding = false;  // The user has said.
  LauncherPolicy launcher_policy = LauncherPolicy::correct;
  int max_restarts = 0;
  int cpus = 1;  // of the node
  int gpus = 0;
  std::string interface;  // the one that reaches the peers, or ""
  bool nccl_conf_sets_interface = false;
  StringMap mpi_parameters;  // what Open MPI's parameter files set
  std::string hook_folder;   // of the Python start-up hook, or "" to do without
  fs::path scratch;          // a private folder that is removed at the job's end
  fs::path workers_folder;   // likewise, for the files that a worker writes, whichever user it has become

  /// This replica in the roster. Null for one that is not awaited.
  [[nodiscard]] const Member* member() const { return roster.find(topology.replica); }
  /// The workers on this node, across its replicas.
  [[nodiscard]] int local_size() const;

  /// This worker's share of the cores.
  [[nodiscard]] int threads() const;
  /// What a launcher on this replica must be told.
  [[nodiscard]] LauncherCluster launcher_cluster() const;

  /// A member's port, by one of the names in Framework::ports.
  [[nodiscard]] Endpoint endpoint(const Member& of, std::string_view port_name) const;
  /// The port of one of its workers, counted from 0.
  [[nodiscard]] Endpoint worker_endpoint(const Member& of, int worker) const;
};

/// Those of the commands of --setup or --health-check that this replica runs: all if it is the first on its node, else
/// none.
std::vector<Launch> plan_for_node(const PlanInput& input, Launch::Kind kind, const std::vector<Strings>& commands);

/// Throws an input error, naming the setting to change, if the command cannot run in this job.
Plan make_plan(const PlanInput& input);

}  // namespace muster
