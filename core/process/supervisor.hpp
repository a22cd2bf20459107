#pragma once

#include <map>

#include "process/descendants.hpp"
#include "process/init.hpp"
#include "process/lines.hpp"
#include "process/output.hpp"
#include "process/spawn.hpp"

namespace muster {

/// Tells a process whose output passes through Muster that a terminal is at the far end.
constexpr const char* terminal_variable = "MUSTER_TERMINAL";

bool writes_to_terminal(int fd, const Environment& env);

/// The inner half of run_under_init: owns the loop, the output and the signals, and reaps every child.
class Supervisor {
 public:
  explicit Supervisor(const Environment& env);

  EventLoop& loop() { return loop_; }
  Output& output() { return output_; }
  /// For a child's whole lines and progress bars, which several writers may share a terminal with.
  void write_lines(int fd, std::string lines);
  /// Shows the beginning of a line, such as a prompt. If the next lines go on with it, only their rest is written. If
  /// others come between, it is broken off, and its writer's line is shown whole later.
  void write_unfinished(int fd, const std::string& beginning);
  /// For a line of Muster's own, which goes to stderr.
  void write_message(std::string line);
  [[nodiscard]] bool on_terminal() const { return on_terminal_; }

  /// As they were a moment ago, so that many callers share one reading. It is valid until the next call.
  const Descendants& descendants();

  /// Receives SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2.
  void on_signal(std::function<void(ReceivedSignal)> handler) { signal_handler_ = std::move(handler); }
  void on_exit_of(pid_t pid, std::function<void(Exit)> handler) { exit_handlers_[pid] = std::move(handler); }
  void forget(pid_t pid) { exit_handlers_.erase(pid); }

 private:
  struct OpenLine {
    int fd = -1;
    std::string text;
  };

  void go_on_from_open_line(int fd, std::string& text);
  void read_signal();
  void reap();

  EventLoop loop_;
  Output output_{loop_};
  bool on_terminal_;
  BarEraser erase_bars_;
  OpenLine open_line_;
  Fd signals_;
  Subscription signal_watch_;
  std::function<void(ReceivedSignal)> signal_handler_;
  std::map<pid_t, std::function<void(Exit)>> exit_handlers_;
  std::optional<Descendants> descendants_;
  Clock::time_point glanced_;
};

/// Runs `work` in a supervisor under an init (see run_under_init), and returns its exit status.
int supervise(const Environment& env, const std::function<int(Supervisor&)>& work, const ReportLostSupervisor& report);

}  // namespace muster
