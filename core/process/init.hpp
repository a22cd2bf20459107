#pragma once

#include <csignal>
#include <functional>

#include "process/spawn.hpp"

namespace muster {

/// The signals that an init takes in, and that its supervisor reads through a Supervisor.
sigset_t supervised_signals();

/// What the supervisor gets when the init has been killed. No other signal would wake it if it has been suspended.
constexpr int init_died_signal = SIGCONT;
/// For a supervisor. SIGCONT has other senders too.
bool has_init_died();

/// For a supervisor that cannot report its own end. `what` ends a sentence about it. The call is made in a process of
/// its own, which has a few seconds.
using ReportLostSupervisor = std::function<void(Exit exit, const std::string& what)>;

/// Makes this process an init, PID 1 or not, and runs `supervise` in a child. Each ends the whole tree if the other
/// dies, which no single process can do about its own SIGKILL. Returns the child's exit status.
/// It blocks signals, so call it before any thread starts or any library is loaded.
int run_under_init(const std::function<int()>& supervise, const ReportLostSupervisor& report);

/// For a supervisor whose loop does not run yet. Returns 0 if there is none.
int pending_stop_signal();

struct ReceivedSignal {
  int number = 0;
  bool is_from_above = false;  // The sender is the init's parent or such, as a scheduler is.
  bool is_direct = false;      // It was sent to the supervisor itself, and not to the init.
};

/// By a signal's si_code and si_pid.
bool is_sent_from_above(int code, pid_t sender);

/// Those that the init has got. The supervisor calls this whenever it has read a signal, and is killed if it leaves a
/// stop signal untaken.
std::vector<ReceivedSignal> take_relayed_signals();

/// Blocks the supervised signals, so that none is lost or taken by a library's thread before run_under_init.
void block_supervised_signals();

}  // namespace muster
