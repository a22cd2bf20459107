#pragma once

#include "launch/launcher.hpp"

namespace muster {

/// How a stage's workers are started where the scheduler may signal every process, so that they outlive the signals
/// that are not meant for them.
struct Shield {
  std::vector<int> ignored_signals;
  StringMap variables;  // For the start-up hook, which does better by a Python than ignoring them.
};

/// `stop_signal` is that of --stop-signal, or 0.
Shield shield_for(const CommandFacts& command, int stop_signal);

}  // namespace muster
