#pragma once

#include <deque>

#include "job/channel_server.hpp"
#include "job/failure_attribution.hpp"
#include "job/job.hpp"
#include "job/launcher_desk.hpp"
#include "job/probe_poller.hpp"
#include "job/records.hpp"
#include "job/round_lifecycle.hpp"
#include "job/setup_daemons.hpp"
#include "job/standbys.hpp"
#include "job/worker_observer.hpp"
#include "mpi_host/mpi_world.hpp"
#include "process/tether.hpp"
#include "stop/stuck_workers.hpp"

namespace muster {

/// One replica's processes for one round, and the servers that they talk to. RoundLifecycle decides what starts
/// when, and a Stopper ends them.
class WorkerGroup final : RoundLifecycle::Effects {
 public:
  /// What the replica lends to each of its rounds.
  struct Context {
    const JobSetup& setup;
    Supervisor& supervisor;
    const Log& log;
    const fs::path& scratch;
    Tether& tether;
    SetupDaemons& daemons;
    AllGather all_gather;
    /// Called when all workers have succeeded, and for each failure.
    std::function<void(const Outcome&, std::vector<Pace>)> result;
    std::function<void(const Message&)> tell_leader;
    FileAppender::Append append;
    Standbys* standbys;  // Null without --standby.
  };

  enum class Task : std::uint8_t {
    run_stage,
    only_set_up,  // The result is then that of the commands of --setup.
  };

  WorkerGroup(Context context, std::shared_ptr<const Roster> roster, Task task);

  /// Calls back when no process is left, with Stopper::loss. The callback may destroy this. It may be called again, for
  /// a reason that overrules the earlier one.
  void stop(const StopOrder& order, std::function<void(std::optional<Outcome> loss)> stopped);
  [[nodiscard]] bool is_stopping() const { return stopper_.has_value(); }
  /// Cuts the grace period short.
  void kill();
  /// Passes a signal that does not end the job on to the workers' programs.
  void forward(int signal);
  /// Opens the workers' channel again if the scratch folder has been cleaned.
  void restore_channel();
  void answered(const message::AnswerLaunch& answer);

  /// What the job's last line should warn of, or "".
  [[nodiscard]] std::string warning() const { return desk_ ? desk_->warning() : ""; }
  /// Whether the commands of --setup are running here.
  [[nodiscard]] bool is_setting_up() const { return setup_deadline_ != nullptr; }
  /// Whether it is on its way to starting the workers.
  [[nodiscard]] bool has_yet_to_begin() const { return !channel_ && !lifecycle_.is_decided(); }
  WorkerObserver& observer() { return observer_; }

 private:
  using ProcessId = RoundLifecycle::ProcessId;

  struct Process {
    Launch launch;
    std::unique_ptr<Child> child;
  };

  std::optional<Outcome> host_mpi() override;
  std::optional<Outcome> start(ProcessId id) override;
  void set_up() override;
  void start_probe() override;
  void cancel_probe() override;
  Outcome explain_exit(ProcessId id, Exit exit) override;
  void report(const Outcome& outcome) override;

  void run_setup();
  Spawned spawn_or_release(const Launch& launch, Command& command) const;
  void begin();
  void workers_started();
  void open_desk();
  void limit_probe(const Process& probe);
  void serve_launchers(const channel::Request& request, const ChannelServer::Reply& reply);
  [[nodiscard]] ProcessId worker_of(int rank) const;
  Plan prepare();
  void exited(ProcessId id, Exit exit);
  void judge_exit(ProcessId id, Exit exit);
  [[nodiscard]] std::vector<Stopper::Command> commands_to_stop() const;
  void before_signals(const Descendants& descendants);
  void release_processes();
  void workers_want_mpi();
  void mpi_became_ready();
  void answer_mpi_requests();
  void log_process_states() const;

  [[nodiscard]] StringMap mpi_variables(int rank, const Environment& env) const;
  [[nodiscard]] bool is_alone() const;
  [[nodiscard]] OutputStyle output_style(const Launch& launch) const;
  [[nodiscard]] fs::path metrics_file(const Launch& launch) const;

  Context context_;
  std::shared_ptr<const Roster> roster_;
  Task task_;
  const Member* trainer_ = nullptr;  // This replica in the roster, if it is a trainer.
  RoundLifecycle lifecycle_;
  FailureAttribution attribution_;
  WorkerObserver observer_;  // Before the processes, which pass their last output on as they are destroyed.
  std::optional<MpiWorld> mpi_;
  bool is_mpi_ready_ = false;
  std::optional<ChannelServer> channel_;
  std::optional<ReadinessProbe> probe_;
  std::optional<ProbePoller> probe_poller_;
  Subscription setup_deadline_;
  Subscription setup_done_;
  Subscription probe_deadline_;
  std::optional<LauncherDesk> desk_;
  std::deque<Process> processes_;
  StopReason stop_reason_ = StopReason::finished;
  std::optional<StuckWorkers> stuck_workers_;
  std::optional<Stopper> stopper_;
};

}  // namespace muster
