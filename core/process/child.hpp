#pragma once

#include "process/filter_watch.hpp"
#include "process/lines.hpp"
#include "process/signal_route.hpp"
#include "process/supervisor.hpp"

namespace muster {

struct OutputStyle {
  std::string name;  // Goes before each line, in brackets. It may be "".
  bool has_timestamps = false;
  bool keeps_json = false;

  [[nodiscard]] std::string label() const { return name.empty() ? "" : cat('[', name, "] "); }
  /// Otherwise the output is passed on byte for byte, as it comes.
  [[nodiscard]] bool needs_lines() const { return !name.empty() || has_timestamps; }
};

/// A running command, whose output goes to the supervisor's.
class Child {
 public:
  Child(Supervisor& supervisor, const Command& command, OutputStyle style, std::function<void(Exit)> exited);
  /// Takes over a process that spawn_below has started.
  Child(Supervisor& supervisor, Spawned spawned, OutputStyle style, std::function<void(Exit)> exited);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  static Spawned spawn_below(const Supervisor& supervisor, Command command);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running() const { return running_; }
  /// Whether it, or anything that it started in its process group, is still there.
  [[nodiscard]] bool group_alive();
  void signal_group(int signal);
  /// Likewise, but the filters of its output get the signal last.
  void stop_group(int signal);
  /// Call it after its exit. It calls back when the filters of its output have finished, or have had their time.
  void when_output_is_complete(Exit exit, const Callback& callback);
  FilterWatch& filters() { return *filters_; }

  /// Signals the program among its processes, or the whole group if none has a handler. See route_signal.
  void signal_program(int signal, ProcessClassifier classify, bool ends_job);
  /// Whether a program that was told of the job's end is still there. It may be outside the group.
  [[nodiscard]] bool program_alive();
  /// Signals the processes that were spared then.
  void signal_spared(int signal);

  /// Output that is not shown is still read, watched and kept for a report.
  void show_output(bool is_shown) { is_shown_ = is_shown; }
  /// Also shows `watcher` all that it writes from now, with each line's label but no timestamp.
  void on_output(std::function<void(std::string_view)> watcher) { watcher_ = std::move(watcher); }

  /// Grows while it writes.
  [[nodiscard]] std::uint64_t bytes_written() const { return bytes_written_; }
  /// Whether it is being made to wait for whoever reads our output.
  [[nodiscard]] bool is_held_back() const { return std::ranges::any_of(pipes_, &Pipe::is_held_back); }
  [[nodiscard]] const std::string& label() const { return label_; }
  [[nodiscard]] Strings tail(const Redactor& redact) const { return tail_.lines(label_, redact); }

 private:
  struct Pipe {
    Fd fd;
    int destination;
    LineLabeller lines;
    Subscription watch;
    bool mid_line = false;
    bool is_held_back = false;
  };

  void make_room_for_filters();
  void watch(Pipe& pipe);
  std::size_t read_some(Pipe& pipe);
  void drain(Pipe& pipe);
  void pass_on(const Pipe& pipe, std::string bytes);

  Supervisor& supervisor_;
  OutputStyle style_;
  std::string label_;
  bool is_shown_ = true;
  pid_t pid_ = 0;
  bool running_ = true;
  bool group_gone_ = false;  // Its number may have been given to a stranger since.
  SignalRoute ending_;
  std::vector<Pipe> pipes_;
  OutputTail tail_;
  std::function<void(std::string_view)> watcher_;
  std::uint64_t bytes_written_ = 0;
  std::uint64_t unheld_until_ = 0;  // It is not held back until it has written that many.
  std::optional<FilterWatch> filters_;
};

}  // namespace muster
