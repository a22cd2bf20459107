#pragma once

#include "process/bar_thinner.hpp"
#include "process/lines.hpp"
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

  /// A command that `gets_terminal` writes both its streams to a pseudo-terminal, which is then the result's `out`.
  static Spawned spawn_below(const Supervisor& supervisor, Command command);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running() const { return running_; }
  /// Whether it, or anything that it started in its process group, is still there.
  [[nodiscard]] bool group_alive();
  void signal_group(int signal);

  /// Call it after a failure. It calls back when the filters of its output have passed the last lines on, or have had a
  /// moment for that.
  void await_last_lines(const Callback& callback);
  /// Its filters are about to be ended, so what they hold must not wait for a slow reader.
  void make_room_for_filters();

  /// Output that is not shown is still read, watched and kept for a report.
  void show_output(bool is_shown) { is_shown_ = is_shown; }
  /// Also shows `watcher` all that it writes from now, with each line's label but no timestamp.
  void on_output(std::function<void(std::string_view)> watcher) { watcher_ = std::move(watcher); }
  /// Likewise, but as a log should have it, with few drawings of a progress bar.
  void on_log(std::function<void(std::string_view)> logger) { logger_ = std::move(logger); }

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
    BarThinner bars;
    Subscription watch;
    Subscription pause;  // It ends when the process has left a line or a bar standing for a moment.
    bool is_terminal = false;
    bool mid_line = false;
    bool is_held_back = false;
  };

  [[nodiscard]] bool has_filter_at_work(Duration waited) const;
  void watch(Pipe& pipe);
  std::size_t read_some(Pipe& pipe);
  void drain(Pipe& pipe);
  void finish(Pipe& pipe);
  void pass_on(Pipe& pipe, std::string bytes);
  void pass_on_logged(const Pipe& pipe, std::string lines);
  void await_pause(Pipe& pipe);
  void show_unfinished(Pipe& pipe);
  [[nodiscard]] std::string styled(std::string lines) const;

  Supervisor& supervisor_;
  OutputStyle style_;
  std::string label_;
  bool is_shown_ = true;
  pid_t pid_ = 0;
  bool running_ = true;
  bool group_gone_ = false;  // Its number may have been given to a stranger since.
  std::vector<Pipe> pipes_;
  OutputTail tail_;
  std::function<void(std::string_view)> watcher_;
  std::function<void(std::string_view)> logger_;
  std::uint64_t bytes_written_ = 0;
  std::uint64_t unheld_until_ = 0;  // It is not held back until it has written that many.
  Subscription awaiting_filters_;
};

}  // namespace muster
