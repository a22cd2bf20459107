#pragma once

#include "base/log.hpp"
#include "plan/plan.hpp"
#include "process/spawn.hpp"
#include "topology/outcome.hpp"

namespace muster {

/// One round's life on one replica, as a state machine without I/O. WorkerGroup carries its decisions out.
///
///   hosting_mpi --the MPI host is ready, or none is needed--> starting_services
///   starting_services --the probe passes--> running
///
///   any of those --stop()--> stopping, which is StopSequence's business
///
/// A success or a failure is only reported. The processes stay until the leader has chosen the round's outcome and
/// stop() is called, since a worker that is stopped early would look like another failure to its peers.
class RoundLifecycle {
 public:
  enum class Phase : std::uint8_t { hosting_mpi, starting_services, running, stopping };

  /// The place of a process among the plan's launches.
  using ProcessId = std::size_t;

  /// None of these may call back into the machine before it returns.
  class Effects {
   public:
    virtual ~Effects() = default;
    /// These two return the failure, if there is one. The MPI host is ready only at mpi_ready().
    virtual std::optional<Outcome> host_mpi() = 0;
    virtual std::optional<Outcome> start(ProcessId process) = 0;
    virtual void start_probe() = 0;
    virtual void cancel_probe() = 0;

    /// The failure of a worker that did not exit with 0, or of a service that exited at all.
    virtual Outcome explain_exit(ProcessId process, Exit exit) = 0;
    virtual void report(const Outcome& outcome) = 0;
  };

  RoundLifecycle(Effects& effects, const Log& log) : effects_(effects), log_(log) {}

  [[nodiscard]] Phase phase() const { return phase_; }
  /// Whether the round has been reported or stopped. Nothing more is started then.
  [[nodiscard]] bool is_decided() const { return has_reported_ || phase_ == Phase::stopping; }

  /// With `needs_mpi`, nothing starts until the MPI host is ready.
  void begin(const Plan& plan, bool needs_mpi);
  void mpi_ready();
  void probe_passed();
  void exited(ProcessId process, Exit exit);
  /// For a failure other than an exit: the plan's, the probe's, or a rank's breach of MPI's rules.
  void failed(const Outcome& outcome);

  [[nodiscard]] bool has_succeeded(ProcessId process) const { return processes_.at(process).has_succeeded; }

  /// Nothing more is started. A worker that is left to finish by itself may still fail.
  void stop();
  /// The processes are being signalled, so how they end says nothing about the job.
  void stop_judging() { is_judging_ = false; }
  [[nodiscard]] bool is_judging() const { return is_judging_; }

 private:
  struct Process {
    Launch::Kind kind;
    bool has_succeeded = false;
  };

  void enter(Phase phase);
  void start_services();
  void start_workers();
  void start_all(Launch::Kind kind);
  bool start(ProcessId process);

  Effects& effects_;
  const Log& log_;
  Phase phase_ = Phase::hosting_mpi;
  std::vector<Process> processes_;
  bool has_probe_ = false;
  int unfinished_workers_ = 0;
  bool has_reported_ = false;
  bool is_judging_ = true;
};

}  // namespace muster
