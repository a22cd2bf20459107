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

/// The workers wait until an HTTP server reports `count` under `key`, in a JSON object at `path`.
struct Gate {
  Endpoint server;
  std::string path;
  std::string key;
  int count = 0;
};

struct Plan {
  std::vector<Launch> launches;
  std::optional<Gate> gate;
  Strings warnings;
};

/// Everything that a plan depends on.
struct Situation {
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
  [[nodiscard]] const Member* member() const;
  /// The workers on this node, across its replicas.
  [[nodiscard]] int local_size() const;
};

struct Framework {
  std::string_view name;
  Plan (*plan)(const Situation& situation);
  bool worker_per_gpu = true;  // else one for the node, unless --procs-per-node says otherwise
  bool divides_gpus = false;   // a worker takes several GPUs if there are enough
  bool uses_servers = false;   // parameter servers are awaited and run the command
  bool has_driver = false;     // the leader's worker alone decides a stage
  bool uses_mpi = false;
};

/// Throws a usage error that lists the names there are.
const Framework& framework_named(std::string_view name);

/// How many workers a replica offers to the rendezvous.
int workers_to_offer(const Framework& framework, const Topology& topology, const std::vector<Strings>& stages,
                     int procs_per_node, int gpus);

/// Throws an input error, naming the setting to change, if the command cannot run in this situation.
Plan make_plan(const Framework& framework, const Situation& situation);

}  // namespace muster
