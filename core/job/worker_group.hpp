#pragma once

#include <deque>

#include "job/channel_server.hpp"
#include "job/early_warnings.hpp"
#include "job/failure_attribution.hpp"
#include "job/hook_service.hpp"
#include "job/probe_poller.hpp"
#include "job/round_lifecycle.hpp"
#include "job/worker_observer.hpp"
#include "mpi_host/mpi_world.hpp"
#include "plan/spawner.hpp"
#include "stop/stuck_workers.hpp"

namespace muster {

/// One replica's processes for one round, and the servers that they talk to. RoundLifecycle decides what starts
/// when, and a Stopper ends them.
class WorkerGroup final : RoundLifecycle::Effects {
 public:
  /// Where its workers come from, and whom it talks to.
  struct Peers {
    Spawner& spawner;
    AllGather all_gather;
    /// Called when all workers have succeeded, and for each failure.
    std::function<void(const Outcome&, std::vector<Pace>)> result;
    std::function<void(const Message&)> tell_leader;
  };

  WorkerGroup(const RoundContext& context, Peers peers, std::shared_ptr<const Roster> roster);

  /// Calls back when no process is left, with Stopper::loss. The callback may destroy this. It may be called again, for
  /// a reason that overrules the earlier one.
  void stop(const StopOrder& order, std::function<void(std::optional<Outcome> loss)> stopped);
  [[nodiscard]] bool is_stopping() const { return stopper_.has_value(); }
  /// Cuts the grace period short.
  void kill();
  /// A collective that they are in while they stop can no longer complete.
  void peer_has_gone();
  /// Passes a signal that does not end the job on to the workers' programs.
  void forward(int signal);
  /// Opens the workers' channel again if the scratch folder has been cleaned.
  void restore_channel();
  void answered(const message::AnswerLaunch& answer);

  /// What the job's last line should warn of, or "".
  [[nodiscard]] std::string warning() { return hook_service_ ? hook_service_->arbiter().warning() : ""; }
  WorkerObserver& observer() { return observer_; }

 private:
  using ProcessId = RoundLifecycle::ProcessId;

  struct Process {
    Launch launch;
    std::unique_ptr<Child> child;
    std::optional<PipedRuns::Failure> hidden_failure;  // Although it has exited with 0.
  };

  std::optional<Outcome> host_mpi() override;
  std::optional<Outcome> start(ProcessId id) override;
  void start_probe() override;
  void cancel_probe() override;
  Outcome explain_exit(ProcessId id, Exit exit) override;
  void report(const Outcome& outcome) override;

  void workers_started();
  void begin_hook_service();
  void limit_probe(const Process& probe);
  void serve_hook(const channel::Request& request, const ChannelServer::Reply& reply);
  [[nodiscard]] ProcessId worker_of(int rank) const;
  [[nodiscard]] Spawned spawn_process(const Launch& launch, Command command) const;
  Plan prepare();
  void exited(ProcessId id, Exit exit);
  [[nodiscard]] std::optional<PipedRuns::Failure> hidden_failure_of(const Launch& launch);
  void judge_exit(ProcessId id, Exit exit);
  [[nodiscard]] std::vector<Stopper::Command> commands_to_stop() const;
  void before_signals(const Descendants& descendants);
  void workers_want_mpi();
  void mpi_became_ready();
  void answer_mpi_requests();
  void log_process_states() const;

  [[nodiscard]] StringMap mpi_variables(int rank, const Environment& env) const;
  [[nodiscard]] bool is_alone() const;
  [[nodiscard]] const Stage& stage() const { return context_.setup.stages.at(roster_->round.stage); }

  const RoundContext& context_;
  Peers peers_;
  std::shared_ptr<const Roster> roster_;
  const Member* trainer_ = nullptr;  // This replica in the roster, if it is a trainer.
  RoundLifecycle lifecycle_;
  FailureAttribution attribution_;
  WorkerObserver observer_;  // Before the processes, which pass their last output on as they are destroyed.
  std::optional<MpiWorld> mpi_;
  bool is_mpi_ready_ = false;
  std::optional<ChannelServer> channel_;
  std::optional<ReadinessProbe> probe_;
  std::optional<ProbePoller> probe_poller_;
  Subscription probe_deadline_;
  std::optional<HookService> hook_service_;
  std::optional<EarlyWarnings> early_warnings_;
  std::deque<Process> processes_;
  StopReason stop_reason_ = StopReason::finished;
  std::optional<StuckWorkers> stuck_workers_;
  std::optional<Stopper> stopper_;
};

}  // namespace muster
