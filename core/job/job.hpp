// One replica's life: join the others, run each round's workers, end with the job's one outcome.
#pragma once

#include "base/log.hpp"
#include "base/rank_list.hpp"
#include "diagnose/checkup.hpp"
#include "pattern/line_pattern.hpp"
#include "plan/framework.hpp"
#include "rendezvous/handshake.hpp"
#include "rendezvous/messages.hpp"
#include "report/earlier_runs.hpp"
#include "report/metrics.hpp"

namespace muster {

struct JobOptions {
  std::vector<Strings> stages;         // the commands, in order
  std::vector<Strings> before;         // to run once for the whole job before them
  std::vector<Strings> after;          // likewise, when they have succeeded
  std::vector<Strings> setup;          // to run once on each node before all of those
  std::vector<Strings> health_checks;  // likewise, but before every attempt
  Duration setup_timeout = 1h;
  Framework framework;
  ProgramKnowledge programs;
  SinkMaker make_sinks = nullptr;
  std::optional<bool> per_node;     // else wherever a launcher is found
  bool runs_users_command = false;  // It may hide launchers.
  LauncherPolicy launcher_policy = LauncherPolicy::correct;
  bool uses_python_hook = false;
  int procs_per_node = 0;  // 0: not given
  bool uses_gpus = true;
  int max_restarts = 0;
  Recovery recovery;
  PreflightPolicy preflight;
  bool keeps_standbys = false;
  Strings standby_imports;  // packages that a standby interpreter may import besides the well-known ones
  int stop_signal = 0;      // else the one that came
  Duration join_timeout = Policy{}.join_timeout;
  Duration peer_timeout = Policy{}.peer_timeout;
  std::optional<Duration> hang_timeout;  // 0 is off, and without one only deadlocks are ended
  std::optional<Endpoint> prometheus;
  std::optional<Duration> grace;        // else the platform's, less a margin
  std::optional<LinePattern> progress;  // else any output counts
  RankList shown_ranks;
  bool fails_on_nan = false;
  bool has_timestamps = false;
  bool keeps_rank_logs = false;
  Log::Level log_level = Log::Level::info;
  std::string log_dir;         // else the platform's
  std::string checkpoint_dir;  // else the platform's
  std::string results_dir;     // else the platform's model folder; without a log folder, event files go below it
};

/// Everything that a replica knows before it meets the others.
struct JobSetup {
  JobSetup(Topology described, JobOptions chosen, Environment inherited);

  /// Fills in the rest. It reads scripts and asks Python, either of which may be on a mount that does not answer.
  void examine();

  [[nodiscard]] Redactor redactor() const;
  /// How long this replica may go on for after a signal.
  [[nodiscard]] Duration time_after_signal() const;
  [[nodiscard]] PlanInput plan_input(const Roster& roster, const fs::path& scratch) const;
  /// Empty if the job has none, or only a URI that is not mounted.
  [[nodiscard]] fs::path log_folder() const;
  /// Where TensorBoard's event files go. It may be a URI that is not mounted.
  [[nodiscard]] fs::path events_folder() const;

  Topology topology;
  JobOptions options;
  Environment env;
  std::string event_file;                 // "" unless whoever has started this replica follows it.
  std::vector<Stage> stages;              // The steps of --before and --after are among them.
  fs::path workers_folder = "<scratch>";  // See WorkersFolder.
  int cpus;
  int gpus;
  StringMap mpi_parameters;  // what Open MPI's parameter files set
  Policy policy;
  message::Hello hello;
  handshake::Identity identity;
  EarlierRuns earlier_runs;       // on the leader
  std::vector<Finding> findings;  // of the quick checks
};

/// Returns the status to exit with. It takes over the process as its init: see supervise.
int run_job(JobSetup setup);

/// What this replica would start, with placeholders for what only the rendezvous can tell. Contacts nobody.
std::string describe_plan(JobSetup setup);

}  // namespace muster
