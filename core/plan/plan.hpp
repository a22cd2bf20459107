// From a roster to the processes that one replica starts. Pure: nothing here touches the machine.
#pragma once

#include "base/environment.hpp"
#include "topology/roster.hpp"

namespace muster {

/// A process to start.
struct Launch {
  enum class Kind : std::uint8_t {
    worker,   // the stage needs it to succeed
    service,  // it must last until the stage ends
  };

  Kind kind = Kind::worker;
  std::string name;  // such as "rank 3"; its label, and what reports call it
  int rank = -1;     // trainers' workers only
  Strings argv;
  Environment env;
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
  Strings warnings;
};

struct Framework;

/// Everything that a plan depends on.
struct PlanInput {
  const Framework& framework;
  const Topology& topology;
  const Roster& roster;
  const Environment& inherited;
  Strings command;
  int procs_per_node = 0;  // 0: not given
  int max_restarts = 0;
  int cpus = 1;  // of the node
  int gpus = 0;
  std::string interface;  // the one that reaches the peers, or ""
  bool nccl_conf_sets_interface = false;

  /// This replica in the roster. Null for one that is not awaited.
  [[nodiscard]] const Member* member() const { return roster.find(topology.replica); }
  /// The workers on this node, across its replicas.
  [[nodiscard]] int local_size() const;

  /// A member's port, by one of the names in Framework::ports.
  [[nodiscard]] Endpoint endpoint(const Member& of, std::string_view port_name) const;
  /// The port of one of its workers, counted from 0.
  [[nodiscard]] Endpoint worker_endpoint(const Member& of, int worker) const;
};

/// Throws an input error, naming the setting to change, if the command cannot run in this job.
Plan make_plan(const PlanInput& input);

}  // namespace muster
