#pragma once

#include "process/lines.hpp"
#include "process/signal_route.hpp"
#include "process/supervisor.hpp"

namespace muster {

/// A running command, whose output goes to the supervisor's.
class Child {
 public:
  /// With a label, output is passed on in whole, labelled lines. Without, byte for byte as it comes.
  Child(Supervisor& supervisor, const Command& command, std::string label, std::function<void(Exit)> exited);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running() const { return running_; }
  /// Whether it, or anything that it started in its process group, is still there.
  [[nodiscard]] bool group_alive();
  void signal_group(int signal);

  /// Signals the program among its processes, or the whole group if none has a handler. See route_signal.
  void signal_program(int signal, ProcessClassifier classify, bool ends_job);
  /// Whether a program that was told of the job's end is still there. It may be outside the group.
  [[nodiscard]] bool program_alive();
  /// Signals the processes that were spared then.
  void signal_spared(int signal);

  /// Also shows `watcher` all that is passed on from now.
  void on_output(std::function<void(std::string_view)> watcher) { watcher_ = std::move(watcher); }

  /// Grows while it writes, or would if the reader kept up.
  [[nodiscard]] std::uint64_t activity() const { return activity_; }
  [[nodiscard]] Strings last_lines(const Redactor& redact) const { return tail_.lines(label_, redact); }
  [[nodiscard]] std::string_view last_bytes() const { return tail_.bytes(); }

 private:
  struct Pipe {
    Fd fd;
    int destination;
    LineLabeller lines;
    Subscription watch;
    bool mid_line = false;
  };

  void watch(Pipe& pipe);
  std::size_t read_some(Pipe& pipe);
  void drain(Pipe& pipe);
  void pass_on(const Pipe& pipe, std::string bytes);

  Supervisor& supervisor_;
  std::string label_;
  pid_t pid_ = 0;
  bool running_ = true;
  bool group_gone_ = false;  // Its number may have been given to a stranger since.
  SignalRoute ending_;
  std::vector<Pipe> pipes_;
  OutputTail tail_;
  std::function<void(std::string_view)> watcher_;
  std::uint64_t activity_ = 0;
};

}  // namespace muster
