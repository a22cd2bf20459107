// Which of a worker's processes a signal is meant for.
#pragma once

#include "process/process_tree.hpp"

namespace muster {

enum class ProcessKind : std::uint8_t {
  shell,
  wrapper,      // It only runs another command, as `timeout` and a launcher do.
  interpreter,  // It runs a script, which may be the program or another wrapper.
  offshoot,     // Its parent started it to run some of the parent's own code.
  helper,       // It is never the program.
  other,
};

using ProcessClassifier = ProcessKind (*)(const std::string& name, const Strings& argv);

struct SignalRoute {
  std::vector<pid_t> programs;  // They have asked for the signal.
  std::vector<pid_t> shells;    // They get it too, as do scripts that only wrap a program. The outermost is first.
  std::set<pid_t> held;         // These shells are suspended, and get it only when the programs have ended.
  std::vector<pid_t> spared;

  /// Then nothing can be lost by sending it to all.
  [[nodiscard]] bool is_unwanted() const { return programs.empty(); }
};

/// `processes` are one worker's, parents first. With `ends_job`, shells are stopped from going on to their next
/// command.
SignalRoute route_signal(const std::vector<ProcessInfo>& processes, ProcessClassifier classify, int signal,
                         bool ends_job);

}  // namespace muster
