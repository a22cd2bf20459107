#include "process/init.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "process/process_tree.hpp"
#include "process/spawn.hpp"

namespace muster {
namespace {

// Otherwise a pipe or socket would take a closed one's number, and get our output.
void open_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

// The supervisor and the workers are outside the terminal's session, so Ctrl-Z has to be carried to them.
void suspend_tree() {
  signal_tree(::getpid(), SIGSTOP);
  ::kill(::getpid(), SIGSTOP);
  signal_tree(::getpid(), SIGCONT);
}

// Reaps every child that has ended, orphans included. Returns the supervisor's status if it is among them.
std::optional<int> reap_children(pid_t supervisor) {
  while (true) {
    int status = 0;
    const pid_t pid = ::waitpid(-1, &status, WNOHANG);
    if (pid <= 0) return std::nullopt;
    if (pid == supervisor) return Exit::from_wait_status(status).status();
  }
}

int forward_signals_until_exit(pid_t supervisor) {
  const sigset_t signals = supervised_signals();
  while (true) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal == SIGCHLD) {
      if (const auto status = reap_children(supervisor)) return *status;
    } else if (signal == SIGTSTP) {
      suspend_tree();
    } else if (signal > 0) {
      ::kill(supervisor, signal);
    }
  }
}

}  // namespace

sigset_t supervised_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, init_died_signal}) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    const bool under_nohup = signal == SIGHUP && action.sa_handler == SIG_IGN;
    if (!under_nohup) ::sigaddset(&signals, signal);
  }
  return signals;
}

void block_supervised_signals() {
  const sigset_t signals = supervised_signals();
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

int run_under_init(const std::function<int()>& supervise) {
  open_standard_streams();
  block_supervised_signals();
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, the kernel would discard the exit statuses.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);

  const pid_t init = ::getpid();
  const pid_t supervisor = ::fork();
  if (supervisor < 0) throw Error(exit_status::cannot_run, "cannot start the supervisor: " + errno_text());
  if (supervisor == 0) {
    // In a session of its own, a signal to the init's group arrives only once, and cannot kill both.
    ::setsid();
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_PDEATHSIG, init_died_signal);
    if (::getppid() != init) ::_exit(exit_status::failure);  // The init died before that took effect.
    ::_exit(supervise());
  }
  const int status = forward_signals_until_exit(supervisor);
  kill_descendants();
  return status;
}

}  // namespace muster
