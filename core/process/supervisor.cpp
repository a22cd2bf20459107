#include "process/supervisor.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include "muster/error.hpp"
#include "process/process_tree.hpp"

namespace muster {
namespace {

// Leaves the loop when the init has been killed. No handler for errors catches it, but destructors clean up.
struct Killed {};

}  // namespace

bool writes_to_terminal(int fd, const Environment& env) {
  if (value_of(env, "TERM") == "dumb") return false;
  return ::isatty(fd) == 1 || value_of(env, terminal_variable) == "1";
}

Supervisor::Supervisor(const Environment& env)
    : on_terminal_(writes_to_terminal(STDOUT_FILENO, env) && writes_to_terminal(STDERR_FILENO, env)) {
  raise_open_file_limit();
  const sigset_t signals = supervised_signals();
  signals_ = Fd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals_) throw failure("cannot read signals: ", errno_text());
  signal_watch_ = loop_.on_readable(signals_.get(), [this] { read_signal(); });
}

void Supervisor::go_on_from_open_line(int fd, std::string& text) {
  const OpenLine open = std::exchange(open_line_, {});
  if (open.fd == fd && text.starts_with(open.text)) {
    text.erase(0, open.text.size());
  } else if (open.fd >= 0) {
    output_.write(open.fd, "\n", Author::child);
  }
}

void Supervisor::write_unfinished(int fd, const std::string& beginning) {
  write_lines(fd, beginning);
  open_line_ = {fd, beginning};
}

void Supervisor::write_lines(int fd, std::string lines) {
  if (lines.empty()) return;
  go_on_from_open_line(fd, lines);
  if (on_terminal_) lines = erase_bars_(lines);
  output_.write(fd, std::move(lines), Author::child);
}

void Supervisor::write_message(std::string line) {
  go_on_from_open_line(STDERR_FILENO, line);
  if (on_terminal_) line = erase_bars_(line);
  output_.write(STDERR_FILENO, std::move(line), Author::muster);
}

const Descendants& Supervisor::descendants() {
  constexpr Duration longest_use = 2ms;
  if (!descendants_ || Clock::now() - glanced_ > longest_use) {
    descendants_ = Descendants::glance();
    glanced_ = Clock::now();
  }
  return *descendants_;
}

void Supervisor::read_signal() {
  signalfd_siginfo info{};
  if (::read(signals_.get(), &info, sizeof info) != sizeof info) return;
  const int signal = static_cast<int>(info.ssi_signo);
  if (signal == init_died_signal && has_init_died()) throw Killed();
  std::vector<ReceivedSignal> received = take_relayed_signals();
  if (signal != SIGCHLD && signal != SIGTSTP && signal != SIGCONT) {
    const bool is_from_above = is_sent_from_above(info.ssi_code, static_cast<pid_t>(info.ssi_pid));
    received.insert(received.begin(), {.number = signal, .is_from_above = is_from_above, .is_direct = true});
  }
  for (const ReceivedSignal& one : received) {
    if (signal_handler_) signal_handler_(one);
  }
  if (signal == SIGCHLD) reap();
}

void Supervisor::reap() {
  int status = 0;
  const pid_t pid = ::waitpid(-1, &status, WNOHANG);
  if (pid <= 0) return;
  loop_.post([this] { reap(); });  // One SIGCHLD may stand for several.
  if (const auto handler = exit_handlers_.extract(pid)) handler.mapped()(Exit::from_wait_status(status));
}

int supervise(const Environment& env, const std::function<int(Supervisor&)>& work, const ReportLostSupervisor& report) {
  const auto in_supervisor = [&] {
    // It is never destroyed, since that would wait for a name look-up that may be stuck.
    static auto* const supervisor = new Supervisor(env);
    try {
      return work(*supervisor);
    } catch (const Killed&) {
      // By now our connections are closed. The other replicas must hear of the loss before its victims fail.
      kill_descendants();
      supervisor->write_message("muster: this process was killed, so its workers have been killed too\n");
      supervisor->output().flush_now(1s);
      return exit_status::after_signal(SIGKILL);
    }
  };
  return run_under_init(in_supervisor, report);
}

}  // namespace muster
