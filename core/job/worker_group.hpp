#pragma once

#include <deque>

#include "job/channel_server.hpp"
#include "job/failure_attribution.hpp"
#include "job/job.hpp"
#include "job/launcher_desk.hpp"
#include "job/probe_poller.hpp"
#include "job/records.hpp"
#include "job/round_lifecycle.hpp"
#include "job/standbys.hpp"
#include "job/worker_observer.hpp"
#include "mpi_host/mpi_world.hpp"
#include "process/child.hpp"

namespace muster {

/// One replica's processes for one round, and the servers that they talk to. RoundLifecycle decides what happens when.
class WorkerGroup final : RoundLifecycle::Effects {
 public:
  /// What the replica lends to each of its rounds.
  struct Context {
    const JobSetup& setup;
    Supervisor& supervisor;
    const Log& log;
    const fs::path& scratch;
    bool& is_set_up;  // The commands of --setup have succeeded here.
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

  /// Calls back when no process is left. The callback may destroy this.
  void stop(const Outcome& cause, Callback stopped);
  /// Cuts the grace period short.
  void kill() { lifecycle_.kill(); }
  void forward(int signal) { lifecycle_.forward(signal); }
  /// Opens the workers' channel again if the scratch folder has been cleaned.
  void restore_channel();
  void answered(const message::AnswerLaunch& answer);

  /// What the job's last line should warn of, or "".
  [[nodiscard]] std::string warning() const { return desk_ ? desk_->warning() : ""; }
  /// Whether the commands of --setup are running here.
  [[nodiscard]] bool is_setting_up() const { return setup_deadline_ != nullptr; }
  WorkerObserver& observer() { return observer_; }

 private:
  using ProcessId = RoundLifecycle::ProcessId;

  struct Process {
    Launch launch;
    std::optional<Child> child;
  };

  std::optional<Outcome> host_mpi() override;
  std::optional<Outcome> start(ProcessId id) override;
  void set_up() override;
  void start_probe() override;
  void cancel_probe() override;
  Outcome explain_exit(ProcessId id, Exit exit) override;
  void report(const Outcome& outcome) override;
  void close_channel() override { channel_.reset(); }
  void signal(ProcessId id, int number) override;
  bool is_alive(ProcessId id) override { return processes_.at(id).child->group_alive(); }
  void signal_program(ProcessId id, int number, bool ends_job) override;
  bool is_program_alive(ProcessId id) override { return processes_.at(id).child->program_alive(); }
  void signal_spared(ProcessId id, int number) override { processes_.at(id).child->signal_spared(number); }
  void cut_off(ProcessId id) override;
  void drain() override;

  void run_setup();
  Spawned spawn_or_release(const Launch& launch, Command& command) const;
  [[nodiscard]] std::set<pid_t> standby_sessions() const;
  void begin();
  void workers_started();
  void open_desk();
  void limit_probe(const Process& probe);
  void serve_launchers(const channel::Request& request, const ChannelServer::Reply& reply);
  [[nodiscard]] ProcessId worker_of(int rank) const;
  Plan prepare();
  void exited(ProcessId id, Exit exit);
  void judge_exit(ProcessId id, Exit exit);
  void warn_of_survivors() const;
  void end_draining();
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
  bool is_saving_ = false;  // It is being stopped for a signal.
  Callback stopped_;
  Subscription stop_ticker_;
};

}  // namespace muster
