#pragma once

#include <array>

#include "process/leftovers.hpp"
#include "stop/patience.hpp"
#include "topology/stop_reason.hpp"

namespace muster {

/// Decides when a replica's processes are waited for, signalled and killed, as a state machine without I/O.
///
///   finishing   Only after a success. Nothing is signalled while an evaluator or an upload still works.
///   saving      Each worker's program has had the signal. Its helpers and the services get it when it has ended.
///   clearing    What has been left behind gets its time and then SIGTERM: first programs, then filters, then helpers.
///   over        The rest has been killed.
///
/// After a failure or a signal, all of that shares one grace period. After a success nobody is in a hurry, and whatever
/// is signalled has a grace period of its own.
class StopSequence {
 public:
  enum class Step : std::uint8_t { finishing, saving, clearing, over };

  /// What a command that the replica has started is to the stop.
  enum class Part : std::uint8_t {
    worker,
    finishing_worker,  // It may still be at work when the stage has succeeded, and end by itself.
    service,           // The workers may need it in order to save.
  };
  /// A place in the list of parts.
  using CommandId = std::size_t;

  struct Remains {
    /// The first kind of leftover that there is, if any.
    std::optional<LeftoverKind> kind;
    bool has_newcomers = false;         // One was started after the signal, and so is likely part of a save.
    bool has_finished_workers = false;  // One may be the work of a worker that had succeeded before the stop.
  };

  /// None of these may call back into the machine before it returns.
  class Effects {
   public:
    virtual ~Effects() = default;
    /// Called once, before the first signal.
    virtual void prepare_signals() = 0;
    /// These two leave a command alone that has ended already.
    virtual void signal_program(CommandId command, int signal) = 0;
    virtual void signal_service(CommandId command) = 0;
    virtual void signal_held(CommandId command) = 0;
    virtual void signal_spared(CommandId command) = 0;
    virtual bool is_program_alive(CommandId command) = 0;
    /// Whether the command itself is still there, or any of its processes that has had the signal.
    virtual bool is_alive(CommandId command) = 0;

    /// While finishing, this takes in the finishing workers, and leaves out the other commands that still run.
    virtual Remains remains() = 0;
    /// Of the remains, since the last call.
    virtual Activity activity() = 0;
    virtual void tell_of_wait() = 0;
    virtual void signal_leftovers(LeftoverKind kind) = 0;
    /// Whatever is still there is about to be killed, since its grace period is over.
    virtual void cut_off() = 0;
    virtual void kill() = 0;
  };

  /// `patience` is for what still works after a success.
  StopSequence(Effects& effects, const std::vector<Part>& parts, Duration grace, Patience patience);

  /// Begins the stop, or changes it if the reason overrules the earlier one. `signal` is for the workers' programs.
  void stop(StopReason reason, int signal, Clock::time_point now);
  /// Lengthens the grace period for what may be a save. Call it before stop().
  void allow_saves(Duration time) { time_to_save_ = std::max(time_to_save_, time); }
  /// Call it often, since no event tells that a worker's child has ended.
  void tick(Clock::time_point now);
  /// Cuts the grace period short.
  void kill();

  [[nodiscard]] Duration time_to_save() const { return time_to_save_; }
  [[nodiscard]] Step step() const { return step_; }

 private:
  struct Command {
    Part part = Part::worker;
    bool is_saving = false;
    std::optional<Clock::time_point> signal_spared_at;
  };
  struct Clearance {
    std::optional<Wait> wait;
    bool is_signalled = false;
  };

  void await_finish(Clock::time_point now);
  void signal_workers(Clock::time_point now);
  void await_saves(Clock::time_point now);
  void tend_worker(CommandId id, Clock::time_point now);
  void clear(Clock::time_point now);
  [[nodiscard]] Patience patience_for(const Remains& remains) const;
  /// Returns whether the wait goes on.
  bool keep_waiting(Wait& wait, Clock::time_point now);
  void signal_leftovers_once(LeftoverKind kind);
  void start_own_grace(Clock::time_point now);
  Clearance& clearance_of(LeftoverKind kind) { return clearances_.at(static_cast<std::size_t>(kind)); }

  Effects& effects_;
  Duration grace_;
  Duration time_to_save_ = grace_;
  Patience patience_;
  std::vector<Command> commands_;
  Step step_ = Step::finishing;
  std::optional<StopReason> reason_;
  int signal_ = 0;
  std::optional<Clock::time_point> kill_at_;
  std::optional<Wait> finish_;
  std::array<Clearance, 3> clearances_;
  bool are_services_signalled_ = false;
  bool has_told_of_wait_ = false;
};

}  // namespace muster
