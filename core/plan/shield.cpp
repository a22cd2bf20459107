#include "plan/shield.hpp"

#include <csignal>

namespace muster {

Shield shield_for(const CommandFacts& command, int stop_signal) {
  Shield shield;
  // A shell or a launcher would die of a warning to the program below it. But a shell cannot trap a signal that it was
  // started to ignore.
  const bool has_wrapper = command.has_shell || command.launcher || !command.task_runner.empty();
  if (has_wrapper && !command.may_trap_user_signals) {
    shield.ignored_signals = {SIGUSR1, SIGUSR2};
    shield.variables.emplace("MUSTER_IGNORES_USER_SIGNALS", "1");
  }
  // The program would die of the SIGTERM that --stop-signal is to replace. A mere wrapper may, and must still be able
  // to end the other commands that it starts.
  if (stop_signal != 0 && stop_signal != SIGTERM) {
    if (!command.has_shell || command.may_trap_user_signals) shield.ignored_signals.push_back(SIGTERM);
    shield.variables.emplace("MUSTER_STOP_SIGNAL", cat(stop_signal));
  }
  return shield;
}

}  // namespace muster
