// What a running shell will do when it gets a signal, as far as /proc and its script's text tell.
#pragma once

#include "process/process_tree.hpp"

namespace muster {

/// Whether it has a trap for that very signal.
bool has_trap_for(const ProcessInfo& shell, int signal);

/// Whether the signal would make it harm a program below it that is saving. A trap on EXIT would run at once, and
/// might upload half of the checkpoint. A trap that passes the signal on would interrupt the save with a second one.
bool would_disturb_save(const ProcessInfo& shell, int signal);

}  // namespace muster
