#pragma once

#include <csignal>
#include <functional>

namespace muster {

/// The signals that an init takes in, and that its supervisor reads through a Supervisor.
sigset_t supervised_signals();

/// What the supervisor gets when the init has been killed.
constexpr int init_died_signal = SIGPWR;

/// Makes this process an init, PID 1 or not, and runs `supervise` in a child. Each ends the whole tree if the other
/// dies, which no single process can do about its own SIGKILL. Returns the child's exit status.
/// It blocks signals, so call it before any thread starts or any library is loaded.
int run_under_init(const std::function<int()>& supervise);

/// Blocks the supervised signals, so that none is lost or taken by a library's thread before run_under_init.
void block_supervised_signals();

}  // namespace muster
