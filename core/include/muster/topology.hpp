// What a platform's environment says about a job, as a plain value.
#pragma once

#include <map>

#include "muster/endpoint.hpp"

namespace muster {

using StringMap = std::map<std::string, std::string, std::less<>>;

/// The most replicas of one role that a job may have.
constexpr int max_replicas = 65536;
constexpr int longest_grace_seconds = 86400;

enum class Role : std::uint8_t { trainer, ps, evaluator };

inline std::string role_name(Role role) {
  if (role == Role::trainer) return "trainer";
  return role == Role::ps ? "ps" : "evaluator";
}

/// One process that the platform started. Trainer 0 is the leader.
struct Replica {
  Role role = Role::trainer;
  int index = 0;

  auto operator<=>(const Replica&) const = default;
  [[nodiscard]] bool is_trainer() const { return role == Role::trainer; }
  [[nodiscard]] bool is_leader() const { return is_trainer() && index == 0; }
  [[nodiscard]] std::string name() const { return cat(role_name(role), ' ', index); }
};

struct Counts {
  int trainer = 1;
  int ps = 0;
  int evaluator = 0;

  bool operator==(const Counts&) const = default;
  [[nodiscard]] int of(Role role) const {
    if (role == Role::trainer) return trainer;
    return role == Role::ps ? ps : evaluator;
  }
};

/// A trainer's place among the trainers' nodes, and among the replicas on its own node.
struct NodePlace {
  int index = 0;
  int count = 1;
  int local_index = 0;
  int local_count = 1;

  bool operator==(const NodePlace&) const = default;
};

/// Where the job should write. A folder is empty if the platform names none.
struct Folders {
  std::string model;
  std::string checkpoint;
  std::string logs;
};

/// Where a platform wants metrics. Empty where it has no such channel.
struct MetricSinks {
  std::string hypertune_file;
  std::string mlflow_url;  // up to /api/2.0
  std::string mlflow_run;
  std::string mlflow_token_variable;  // names the variable that holds the bearer token
  std::string mlflow_refresh_url;     // a GET of it with the token gives {"token": a newer one}
};

/// Why a scheduler has stopped a job, if its account of the job's state holds the `mark`.
struct StopCause {
  std::string mark;
  std::string text;  // such as "it was cancelled"
};

/// A platform that treats a job's replicas as one, and that the job can talk to. A plugin runs nothing itself, so it
/// gives Muster the commands. Any of them may be empty.
struct Scheduler {
  bool signals_whole_job = false;         // a signal from it says nothing about the node that gets it
  bool may_signal_every_process = false;  // and not only the command that it has started
  bool shares_log = false;                // the replicas' output ends up in one log
  bool has_munge = false;                 // MUNGE, if it runs here, knows the users of all the nodes
  std::int64_t end_time = 0;              // of the job's time limit, in Unix seconds; 0 if not known
  Strings end_time_command;               // prints that
  Strings state_command;                  // prints an account of the job's state
  std::vector<StopCause> stop_causes;     // the first that fits counts
  Strings may_requeue_command;            // prints `yes`, unless the job has been cancelled or queued again already
  Strings requeue_command;                // queues the job again, without the hosts in a further argument
};

/// How a platform behaves. Core acts on these, never on a platform's name.
struct Habits {
  int grace_seconds = 30;         // from the platform's SIGTERM to its SIGKILL
  bool replicas_return = false;   // a killed or preempted replica is started again
  bool ends_with_leader = false;  // the job is over when the leader exits, not when all trainers have
  bool json_logs = false;         // the log collector reads one-line JSON with a severity
  std::string failure_file;       // its text is shown as the reason for a failure
  std::string replicas_setting;   // the setting that decides the replicas per node, for messages
  std::string shm_setting;        // likewise, for the size of /dev/shm
  MetricSinks metrics;
  StringMap mounts;              // URI prefix to folder, such as gs:// to /gcs/
  bool is_grace_known = true;    // else grace_seconds is only the usual, and a job may have been given more
  std::string survival_setting;  // the setting with which the job outlives a node, for messages
  Scheduler scheduler;

  /// The path of a URI that the platform mounts, or else `uri` itself. Either way without a trailing slash.
  [[nodiscard]] std::string locate(std::string uri) const {
    for (const auto& [prefix, folder] : mounts) {
      if (uri.starts_with(prefix)) uri.replace(0, prefix.size(), folder);
    }
    while (uri.size() > 1 && uri.ends_with('/')) uri.pop_back();
    return uri;
  }
};

struct Topology {
  std::string platform;
  std::string job_id;
  std::string trial;
  Replica replica;
  Counts counts;
  std::optional<NodePlace> node;     // trainers only; a plugin may leave it out for one replica per node
  std::optional<Endpoint> leader;    // may be absent in a job of one
  std::string fallback_leader_host;  // to try if the leader's does not answer
  std::optional<int> device;         // this replica's among the GPUs that it sees, if the platform chooses it
  Folders dirs;
  StringMap inputs;
  StringMap outputs;
  StringMap parameters;
  StringMap variables;        // for the workers: what the platform's own launcher would have given them
  int workers = 0;            // on this node, if the platform says how many
  Strings args;               // with the platform's encoding undone
  bool args_decoded = false;  // else a plugin that leaves `args` empty keeps those of the request
  Strings notes;              // for the log: what was changed or looks wrong
  Habits habits;
  int restarts = 0;       // how often the platform has started the whole job before
  int min_nodes = 0;      // the fewest that the job may run on, if the platform says
  std::string host_name;  // what the platform calls this machine, if that may differ from its own name
};

}  // namespace muster
