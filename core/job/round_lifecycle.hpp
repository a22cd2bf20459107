#pragma once

#include "base/log.hpp"
#include "base/time.hpp"
#include "plan/plan.hpp"
#include "process/spawn.hpp"
#include "topology/outcome.hpp"

namespace muster {

/// One round's life on one replica, as a state machine without I/O. WorkerGroup carries its decisions out.
///
///   setting_up --the set-up commands have run, and MPI is hosted--> starting_services
///   starting_services --the probe passes--> running
///
///   any of those --stop()--> stopping --all have ended, or the grace is over--> draining --drained()--> done
///
/// A success or a failure is only reported. The processes stay until the leader has chosen the round's outcome and
/// stop() is called, since a worker that is stopped early would look like another failure to its peers.
class RoundLifecycle {
 public:
  enum class Phase : std::uint8_t { setting_up, starting_services, running, stopping, draining, done };

  /// Processes are counted through the set-up commands, and then through the plan's launches.
  using ProcessId = std::size_t;

  /// None of these may call back into the machine before it returns.
  class Effects {
   public:
    virtual ~Effects() = default;
    /// These two return the failure, if there is one. The MPI host is ready only at mpi_ready().
    virtual std::optional<Outcome> host_mpi() = 0;
    virtual std::optional<Outcome> start(ProcessId process) = 0;
    /// The set-up commands have all succeeded.
    virtual void set_up() = 0;
    virtual void start_probe() = 0;
    virtual void cancel_probe() = 0;

    /// The failure of a worker that did not exit with 0, or of a service that exited at all.
    virtual Outcome explain_exit(ProcessId process, Exit exit) = 0;
    virtual void report(const Outcome& outcome) = 0;

    /// This tells the workers that their peers may be gone, so that they do not try to save.
    virtual void close_channel() = 0;
    /// These two concern the process and all that it has started in its group.
    virtual void signal(ProcessId process, int signal) = 0;
    virtual bool is_alive(ProcessId process) = 0;
    /// Signals only the program among those, if one has a handler for it. See route_signal.
    virtual void signal_program(ProcessId process, int signal, bool ends_job) = 0;
    /// These two concern the program that was told of the job's end, and those that were spared then.
    virtual bool is_program_alive(ProcessId process) = 0;
    virtual void signal_spared(ProcessId process, int signal) = 0;
    /// That worker was told to save, and is about to be killed, since the grace period is over.
    virtual void cut_off(ProcessId /*process*/) {}
    /// Kills what has left the groups, passes on the last output, and later calls drained().
    virtual void drain() = 0;
  };

  /// `grace` is how long processes get to end when the job is signalled.
  RoundLifecycle(Effects& effects, Duration grace, const Log& log);

  [[nodiscard]] Phase phase() const { return phase_; }
  /// Whether the round has been reported or stopped. Nothing more is started then.
  [[nodiscard]] bool is_decided() const { return has_reported_ || phase_ >= Phase::stopping; }

  /// Runs that many set-up commands, one after the other. It may be left out.
  void run_setup(std::size_t commands);
  /// With `needs_mpi`, nothing starts until the MPI host is ready.
  void begin(const Plan& plan, bool needs_mpi);
  void mpi_ready();
  void probe_passed();
  void exited(ProcessId process, Exit exit, Clock::time_point now);
  /// For a failure other than an exit: the plan's, the probe's, or a rank's breach of MPI's rules.
  void failed(const Outcome& outcome);

  /// Kills a worker that is not needed, which then counts as having succeeded.
  void dismiss(ProcessId process);

  /// Passes a signal that does not end the job on to the workers' programs.
  void forward(int signal);
  /// Signals every process once, and kills what is left after the grace period.
  /// If the cause is a signal, the workers' programs get `for_programs` in its place, unless that is 0.
  void stop(const Outcome& cause, Clock::time_point now, int for_programs = 0);
  /// Call it often while stopping, since no event tells that a process group has emptied.
  void tick(Clock::time_point now);
  /// Cuts the grace period short.
  void kill();
  void drained();

 private:
  struct Process {
    Launch::Kind kind;
    bool has_started = false;
    bool is_dismissed = false;
    bool is_saving = false;      // Its program has been told of the job's end, and is still there.
    bool awaits_signal = false;  // It is a service, and has not been told yet.
    std::optional<Clock::time_point> signal_spared_at;
    std::optional<Clock::time_point> kill_leftovers_at;
  };

  void enter(Phase phase);
  void start_services();
  void start_workers();
  void start_all(Launch::Kind kind);
  bool start(ProcessId process);
  void continue_setup(ProcessId next);
  void signal_all(int signal);
  void watch_ending(ProcessId id, Clock::time_point now);
  void signal_services_unless_needed();
  bool is_there(ProcessId id) { return effects_.is_alive(id) || effects_.is_program_alive(id); }
  void kill_if_all_have_ended();

  Effects& effects_;
  Duration grace_;
  const Log& log_;
  Phase phase_ = Phase::setting_up;
  std::vector<Process> processes_;
  bool has_probe_ = false;
  int unfinished_workers_ = 0;
  bool has_reported_ = false;
  bool is_signalled_ = false;
  int stop_signal_ = 0;
  Clock::time_point kill_at_;
};

}  // namespace muster
