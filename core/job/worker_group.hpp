#pragma once

#include <deque>

#include "diagnose/worker_failure.hpp"
#include "job/channel_server.hpp"
#include "job/job.hpp"
#include "job/probe_poller.hpp"
#include "job/round_lifecycle.hpp"
#include "mpi_host/mpi_world.hpp"
#include "process/child.hpp"

namespace muster {

/// In the scratch folder. On the leader, this is the file whose metrics are passed on.
constexpr const char* first_metrics_file = "metrics.jsonl";

/// One replica's processes for one round, and the servers that they talk to. RoundLifecycle decides what happens when.
class WorkerGroup final : RoundLifecycle::Effects {
 public:
  /// What the replica lends to each of its rounds.
  struct Context {
    const JobSetup& setup;
    Supervisor& supervisor;
    const Log& log;
    const fs::path& scratch;
    AllGather all_gather;
    /// Called when all workers have succeeded, and for each failure.
    std::function<void(const Outcome&)> result;
  };

  WorkerGroup(Context context, std::shared_ptr<const Roster> roster);

  /// Calls back when no process is left. The callback may destroy this.
  void stop(const Outcome& cause, Callback stopped);
  /// Cuts the grace period short.
  void kill() { lifecycle_.kill(); }
  void forward(int signal) { lifecycle_.forward(signal); }

  /// Changes whenever a worker writes output or metrics.
  [[nodiscard]] std::uint64_t activity() const;

 private:
  using ProcessId = RoundLifecycle::ProcessId;

  struct Process {
    Launch launch;
    std::optional<Child> child;
  };

  std::optional<Outcome> host_mpi() override;
  std::optional<Outcome> start(ProcessId id) override;
  void start_probe() override;
  void cancel_probe() override { probe_poller_.reset(); }
  Outcome explain_exit(ProcessId id, Exit exit) override;
  void report(const Outcome& outcome) override;
  void close_channel() override { channel_.reset(); }
  void signal(ProcessId id, int number) override;
  bool is_alive(ProcessId id) override { return processes_.at(id).child->group_alive(); }
  void drain() override;

  Plan prepare();
  void exited(ProcessId id, Exit exit);
  void workers_want_mpi();
  void mpi_became_ready();
  void answer_mpi_requests();
  void log_process_states() const;

  [[nodiscard]] Outcome setup_failure(const Error& error) const;
  [[nodiscard]] Outcome attribute(const Process* process, int rank, Outcome outcome) const;
  [[nodiscard]] bool is_alone() const;
  [[nodiscard]] Strings last_lines(const Process& process) const;
  [[nodiscard]] fs::path metrics_file(const Launch& launch) const;

  Context context_;
  std::shared_ptr<const Roster> roster_;
  const Member* trainer_ = nullptr;  // This replica in the roster, if it is a trainer.
  RoundLifecycle lifecycle_;
  MemoryWatch memory_;
  std::optional<MpiWorld> mpi_;
  bool is_mpi_ready_ = false;
  std::optional<ChannelServer> channel_;
  std::optional<ReadinessProbe> probe_;
  std::optional<ProbePoller> probe_poller_;
  std::deque<Process> processes_;
  Callback stopped_;
  Subscription stop_ticker_;
};

}  // namespace muster
