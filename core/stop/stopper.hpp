#pragma once

#include "base/log.hpp"
#include "process/child.hpp"
#include "process/stop_signal.hpp"
#include "process/traffic.hpp"
#include "stop/stop_sequence.hpp"

namespace muster {

/// Carries a StopSequence out on some commands and on all else that runs below the supervisor, and says what it does.
class Stopper final : StopSequence::Effects {
 public:
  struct Command {
    std::string name;
    StopSequence::Part part;
    Child& child;
    bool has_succeeded = false;
  };

  struct Context {
    Supervisor& supervisor;
    const Log& log;
    ProcessClassifier classify;
    Duration grace;
    Patience patience;
    int stop_signal = 0;               // From --stop-signal.
    std::vector<int> ignored_signals;  // The commands were started so.
    /// Who has left the other processes behind, such as "the workers".
    std::string parents;
    /// Those that are not to be touched.
    std::function<std::set<pid_t>()> spared_sessions;
    /// Called before the first signal, with the processes that there are then.
    std::function<void(const Descendants&)> before_signals = [](const Descendants& /*descendants*/) {};
    /// Called when no process is left. It may destroy this.
    Callback stopped;
  };

  Stopper(Context context, std::vector<Command> commands);

  /// It may be called again, with a reason that overrules the earlier one.
  void stop(const StopOrder& order);
  /// Cuts the grace period short.
  void kill() override;
  /// Call it when one of the commands has exited.
  void command_exited();

  /// Set if work that should have been awaited has been lost. Its summary ends a sentence about the replica.
  [[nodiscard]] const std::optional<Outcome>& loss() const { return loss_; }
  /// Whether what is awaited moved any data when it was last measured.
  [[nodiscard]] bool was_active() const { return was_active_; }

 private:
  using CommandId = StopSequence::CommandId;

  void prepare_signals() override;
  void signal_program(CommandId id, int signal) override;
  void signal_service(CommandId id) override;
  void signal_held(CommandId id) override;
  void signal_spared(CommandId id) override;
  bool is_program_alive(CommandId id) override { return signals_.at(id) && signals_[id]->is_program_alive(); }
  bool is_alive(CommandId id) override;
  StopSequence::Remains remains() override;
  Activity activity() override;
  void tell_of_wait() override;
  void signal_leftovers(LeftoverKind kind) override;
  void cut_off() override;

  void tick();
  const Descendants& descendants();
  std::vector<Leftover> leftovers();
  /// The live ones that are no helpers.
  std::vector<ProcessInfo> leftovers_at_work();
  [[nodiscard]] bool is_of_finished_worker(const ProcessInfo& process) const;
  [[nodiscard]] bool has_finishing_worker() const;
  void note_interruption(const Outcome& cause, const std::vector<ProcessInfo>& awaited);
  /// For leftovers that are about to be ended.
  void note_loss(const std::vector<ProcessInfo>& processes);
  void await_deaths();

  Context context_;
  std::vector<Command> commands_;
  std::vector<std::optional<StopSignal>> signals_;  // One for each command that has been signalled.
  StopSequence sequence_;
  std::optional<StopOrder> order_;
  std::optional<Descendants> descendants_;  // Read once in each tick at most.
  std::optional<std::set<pid_t>> there_at_signal_;
  TrafficMeter meter_;
  std::optional<Clock::time_point> measured_;
  bool was_active_ = false;
  bool interrupts_success_ = false;  // A signal has come while what the workers left was awaited.
  bool is_killing_ = false;
  std::optional<Outcome> loss_;
  Clock::time_point began_ = Clock::now();
  Subscription timer_;
};

}  // namespace muster
