#pragma once

#include <list>

#include "base/log.hpp"
#include "diagnose/worker_failure.hpp"
#include "job/channel_server.hpp"
#include "job/gate_keeper.hpp"
#include "job/job.hpp"
#include "mpi_host/mpi_world.hpp"
#include "process/child.hpp"

namespace muster {

/// In the scratch folder. On the leader, this is the file whose metrics are passed on.
constexpr const char* first_metrics_file = "metrics.jsonl";

/// One replica's processes for one round, and the servers that they talk to.
class Crew {
 public:
  struct Surroundings {
    const JobSetup& setup;
    Supervisor& supervisor;
    const Log& log;
    const fs::path& scratch;
    AllGather all_gather;
    /// Called when all workers have succeeded, and for each failure.
    std::function<void(const Outcome&)> result;
  };

  Crew(Surroundings surroundings, std::shared_ptr<const Roster> roster);

  /// Signals every process once, and kills what is left after the grace period. Calls back when nothing is.
  void stop(const Outcome& cause, Callback stopped);
  /// Cuts the grace period short.
  void kill();
  void forward(int signal);

  /// Changes whenever a worker writes output or metrics.
  [[nodiscard]] std::uint64_t activity() const;

 private:
  struct Process {
    Launch launch;
    std::optional<Child> child;
    Subscription sweep;  // kills what it left behind
  };

  void guarded(const Callback& step);
  void prepare();
  void host_mpi();
  void start_services();
  void start_workers();
  void start(Process& process);
  void exited(Process& process, Exit exit);
  void blame(const Process* process, int rank, Outcome outcome);
  void conclude(const Outcome& outcome);
  void check_stopped();
  void log_process_states() const;
  [[nodiscard]] bool alone() const;
  [[nodiscard]] Strings last_lines(const Process& process) const;
  [[nodiscard]] fs::path metrics_file(const Launch& launch) const;

  Surroundings around_;
  std::shared_ptr<const Roster> roster_;
  const Member* member_ = nullptr;  // trainers only
  MemoryWatch memory_;
  std::optional<Gate> gate_;
  std::optional<MpiWorld> mpi_;
  bool mpi_ready_ = false;
  std::optional<ChannelServer> channel_;
  std::optional<GateKeeper> gate_keeper_;
  std::list<Process> processes_;
  int unfinished_ = 0;
  bool concluded_ = false;
  Callback stopped_;
  Subscription stop_poll_;
  Subscription stop_deadline_;
};

}  // namespace muster
