#include "process/init.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <thread>

#include "muster/error.hpp"
#include "process/process_tree.hpp"
#include "process/terminal.hpp"

namespace muster {
namespace {

constexpr int seconds_to_read_a_signal = 5;
constexpr Duration time_to_report = 3s;

constexpr std::array stop_signals = {SIGTERM, SIGINT, SIGHUP, SIGQUIT};

enum class Relay : std::uint8_t { none, from_above, from_elsewhere };

// What the init and the supervisor share.
struct Noticeboard {
  // A thread that waits for a mount can keep a process that has exited from ever being reaped.
  std::atomic<int> exit_status = -1;
  // Signals are passed on here, since the kernel would merge one with a copy that the supervisor gets directly.
  std::array<std::atomic<Relay>, NSIG> relays{};
  pid_t init = 0;
};

Noticeboard& noticeboard() {
  static Noticeboard* const board = [] {
    void* memory = ::mmap(nullptr, sizeof(Noticeboard), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw Error(exit_status::cannot_run, "cannot start the supervisor: " + errno_text());
    return new (memory) Noticeboard;
  }();
  return *board;
}

struct SupervisorsEnd {
  Exit exit;
  std::string what;  // "" if it has reported for itself
};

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

// Reaps every child that has ended, orphans included. Returns the supervisor's exit if it is among them.
std::optional<Exit> reap_children(pid_t supervisor) {
  while (true) {
    int status = 0;
    const pid_t pid = ::waitpid(-1, &status, WNOHANG);
    if (pid <= 0) return std::nullopt;
    if (pid == supervisor) return Exit::from_wait_status(status);
  }
}

int unread_stop_signal() {
  const auto is_unread = [](int signal) { return noticeboard().relays.at(signal) != Relay::none; };
  const auto* const signal = std::ranges::find_if(stop_signals, is_unread);
  return signal == stop_signals.end() ? 0 : *signal;
}

void relay(const siginfo_t& signal, pid_t supervisor) {
  const bool is_from_above = is_sent_from_above(signal.si_code, signal.si_pid);
  noticeboard().relays.at(signal.si_signo) = is_from_above ? Relay::from_above : Relay::from_elsewhere;
  ::kill(supervisor, SIGCHLD);  // It only wakes the supervisor.
}

// One that is ready to run is only waiting for its turn on a busy machine.
bool is_stuck(pid_t supervisor) {
  const std::optional<ProcessInfo> info = process_info(supervisor);
  return unread_stop_signal() != 0 && (!info || info->state != 'R');
}

std::optional<Exit> exit_of_unreapable(pid_t supervisor) {
  const std::optional<ProcessInfo> info = process_info(supervisor);
  // The number names a stranger where /proc is another PID namespace's.
  const bool is_ours = info && info->parent == ::getpid() && info->session == supervisor;
  if (!is_ours || !info->has_ended() || noticeboard().exit_status >= 0) return std::nullopt;
  const Exit exit = Exit::from_wait_status(info->wait_status);
  return exit.status() == 0 ? Exit{.signal = SIGKILL} : exit;  // A kernel may hide the status.
}

SupervisorsEnd end_of_stuck(pid_t supervisor) {
  const int signal = unread_stop_signal();
  const std::string function = kernel_wait(supervisor);
  std::string what =
      cat("did not act on ", signal_name(signal), " for ", seconds_to_read_a_signal, "s, and was killed");
  if (!function.empty()) what += cat("; it was waiting in ", function);
  return {{.signal = signal}, what};
}

SupervisorsEnd forward_signals_until_end(pid_t supervisor) {
  const sigset_t signals = supervised_signals();
  constexpr timespec second{.tv_sec = 1};
  int seconds_stuck = 0;
  while (true) {
    siginfo_t details{};
    const int signal = ::sigtimedwait(&signals, &details, &second);
    if (signal == SIGCHLD) {
      const std::optional<Exit> exit = reap_children(supervisor);
      if (exit) return {*exit, exit->signal == 0 ? "" : exit->text()};
    } else if (signal == SIGTSTP) {
      suspend_tree();
    } else if (signal == init_died_signal) {
      continue;
    } else if (signal > 0) {
      relay(details, supervisor);
    } else if (noticeboard().exit_status >= 0) {
      return {{.code = noticeboard().exit_status}, ""};
    } else if (const auto exit = exit_of_unreapable(supervisor)) {
      return {*exit, exit->text()};
    } else {
      seconds_stuck = is_stuck(supervisor) ? seconds_stuck + 1 : 0;
      if (seconds_stuck == seconds_to_read_a_signal) return end_of_stuck(supervisor);
    }
  }
}

// Whoever reads our output waits for these to close, which a stuck thread would prevent.
[[noreturn]] void exit_to_init(int status) {
  noticeboard().exit_status = status;
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) ::close(fd);
  ::_exit(status);
}

// The report goes to a reader and to folders, and the init must not be stuck on either.
void report_apart(const SupervisorsEnd& end, const ReportLostSupervisor& report) {
  signal_tree(::getpid(), SIGKILL);
  const pid_t reporter = ::fork();
  if (reporter == 0) {
    report(end.exit, end.what);
    exit_to_init(end.exit.status());
  }
  const auto deadline = Clock::now() + time_to_report;
  while (reporter > 0 && ::waitpid(reporter, nullptr, WNOHANG) == 0 && Clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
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

bool has_init_died() { return ::getppid() != noticeboard().init; }

int pending_stop_signal() {
  if (has_init_died()) return SIGKILL;
  sigset_t pending;
  ::sigpending(&pending);
  for (const int signal : stop_signals) {
    if (::sigismember(&pending, signal) == 1) return signal;
  }
  return unread_stop_signal();
}

// A sender in an outer PID namespace has no number here.
bool is_sent_from_above(int code, pid_t sender) {
  return code == SI_USER && (sender == 0 || is_at_or_below(noticeboard().init, sender));
}

std::vector<ReceivedSignal> take_relayed_signals() {
  std::vector<ReceivedSignal> signals;
  for (int signal = 1; signal < NSIG; ++signal) {
    const Relay relay = noticeboard().relays.at(signal).exchange(Relay::none);
    if (relay != Relay::none) signals.push_back({.number = signal, .is_from_above = relay == Relay::from_above});
  }
  return signals;
}

int run_under_init(const std::function<int()>& supervise, const ReportLostSupervisor& report) {
  open_standard_streams();
  block_supervised_signals();
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  std::ignore = std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, the kernel would discard the exit statuses.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);

  const SavedTerminal terminal;
  noticeboard().exit_status = -1;
  take_relayed_signals();  // They would be an earlier supervisor's.
  noticeboard().init = ::getpid();
  const pid_t supervisor = ::fork();
  if (supervisor < 0) throw Error(exit_status::cannot_run, "cannot start the supervisor: " + errno_text());
  if (supervisor == 0) {
    // In a session of its own, a signal to the init's group arrives only once, and cannot kill both.
    ::setsid();
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_PDEATHSIG, init_died_signal);
    if (has_init_died()) ::_exit(exit_status::failure);  // The init died before that took effect.
    exit_to_init(supervise());
  }
  const SupervisorsEnd end = forward_signals_until_end(supervisor);
  if (!end.what.empty()) report_apart(end, report);
  kill_descendants();
  return end.exit.status();
}

}  // namespace muster
