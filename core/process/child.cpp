#include "process/child.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <csignal>
#include <utility>

#include "base/format.hpp"
#include "process/filters.hpp"
#include "process/terminal.hpp"

namespace muster {
namespace {

constexpr Duration longest_start = 100ms;  // The loop waits for this.
// The other ranks fail of a failure within moments, and the leader waits only two seconds for the cause of that.
constexpr Duration filters_after_failure = 1s;
constexpr Duration between_filter_looks = 5ms;
constexpr Duration time_to_become_filter = 250ms;
// What filters hold when their script ends is not kept waiting for a slow reader, since they are killed soon.
constexpr std::uint64_t most_bytes_in_filters = std::uint64_t{4} << 20U;
// A pseudo-terminal holds up to this many beyond those that it owns up to.
constexpr int most_bytes_in_terminal = 128 << 10;

}  // namespace

Spawned Child::spawn_below(const Supervisor& supervisor, Command command) {
  command.time_to_start = longest_start;
  command.env.erase(terminal_variable);
  if (supervisor.on_terminal()) command.env[terminal_variable] = "1";
  std::optional<Terminal> terminal = command.gets_terminal ? Terminal::open() : std::nullopt;
  if (terminal) {
    command.output_fd = terminal->theirs.get();
    // A pager would wait for keys from that terminal, which only shows.
    for (const char* name : {"PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"}) command.env[name] = "cat";
  }
  Spawned spawned = spawn(command);
  if (terminal) spawned.out = std::move(terminal->ours);
  return spawned;
}

Child::Child(Supervisor& supervisor, const Command& command, OutputStyle style, std::function<void(Exit)> exited)
    : Child(supervisor, spawn_below(supervisor, command), std::move(style), std::move(exited)) {}

Child::Child(Supervisor& supervisor, Spawned spawned, OutputStyle style, std::function<void(Exit)> exited)
    : supervisor_(supervisor), style_(std::move(style)), label_(style_.label()), pid_(spawned.pid) {
  const LineLabeller lines(label_);
  pipes_.push_back({std::move(spawned.out), STDOUT_FILENO, lines});
  pipes_.push_back({std::move(spawned.err), STDERR_FILENO, lines});
  for (Pipe& pipe : pipes_) {
    ::fcntl(pipe.fd.get(), F_SETFL, O_NONBLOCK);
    pipe.is_terminal = ::isatty(pipe.fd.get()) == 1;
    watch(pipe);
  }
  supervisor.on_exit_of(pid_, [this, exited = std::move(exited)](Exit exit) {
    running_ = false;
    std::ignore = group_alive();            // If the group is empty, that is noted before its number can be reused.
    for (Pipe& pipe : pipes_) drain(pipe);  // Its last words belong in the report.
    exited(exit);
  });
}

// NOLINTNEXTLINE(bugprone-exception-escape): a StreamWriter is always shared, so shared_from_this() cannot throw.
Child::~Child() {
  if (running_) supervisor_.forget(pid_);
  for (Pipe& pipe : pipes_) {
    drain(pipe);
    finish(pipe);
    const bool has_our_messages = pipe.destination == STDERR_FILENO || pipe.is_terminal;
    if (pipe.mid_line && has_our_messages) pass_on(pipe, "\n");
  }
}

bool Child::group_alive() {
  if (!running_ && !group_gone_) group_gone_ = ::kill(-pid_, 0) != 0;
  return !group_gone_;
}

void Child::signal_group(int signal) {
  if (!group_alive()) return;
  const bool has_group = ::kill(-pid_, signal) == 0;
  if (!has_group && running_) ::kill(pid_, signal);  // It has not got as far as making one.
}

void Child::make_room_for_filters() {
  unheld_until_ = bytes_written_ + most_bytes_in_filters;
  for (Pipe& pipe : pipes_) {
    if (pipe.is_held_back) watch(pipe);
  }
}

// A data loader's processes, or a server in the background, may hold the pipes open too, and are not waited for.
bool Child::has_filter_at_work(Duration waited) const {
  return std::ranges::any_of(supervisor_.descendants().of_session(pid_), [waited](const ProcessInfo& process) {
    // A shell connects a filter's input only after it has forked it.
    const bool may_become_filter = process.state == 'R' && waited < time_to_become_filter;
    return may_become_filter || is_filter_at_work(process);
  });
}

void Child::await_last_lines(const Callback& callback) {
  if (!group_alive()) {
    callback();
    return;
  }
  make_room_for_filters();
  awaiting_filters_ = supervisor_.loop().every(between_filter_looks, [this, callback, start = Clock::now()] {
    const auto waited = std::chrono::floor<Duration>(Clock::now() - start);
    if (waited < filters_after_failure && has_filter_at_work(waited)) return;
    awaiting_filters_.reset();
    for (Pipe& pipe : pipes_) drain(pipe);
    callback();
  });
}

void Child::watch(Pipe& pipe) {
  pipe.is_held_back = false;
  pipe.watch = supervisor_.loop().on_readable(pipe.fd.get(), [this, &pipe] {
    read_some(pipe);
    if (!pipe.fd || bytes_written_ < unheld_until_ || !supervisor_.output().congested(pipe.destination)) return;
    // Stop reading, so that the pipe fills and the child waits for the reader. The token tells whether we still exist.
    pipe.is_held_back = true;
    pipe.watch = std::make_shared<bool>();
    supervisor_.output().when_drained(pipe.destination, [this, &pipe, paused = std::weak_ptr(pipe.watch)] {
      if (!paused.expired()) watch(pipe);
    });
  });
}

std::size_t Child::read_some(Pipe& pipe) {
  std::array<char, 65536> chunk;
  const ssize_t count = ::read(pipe.fd.get(), chunk.data(), chunk.size());
  if (count < 0 && errno != EIO) return 0;  // That is how a pseudo-terminal ends.
  if (count <= 0) {
    finish(pipe);
    pipe.watch.reset();
    pipe.is_held_back = false;
    pipe.fd.close();
    return 0;
  }
  const std::string_view bytes(chunk.data(), static_cast<std::size_t>(count));
  bytes_written_ += bytes.size();
  pipe.mid_line = !style_.needs_lines() && !bytes.ends_with('\n');
  pass_on(pipe, style_.needs_lines() ? pipe.lines.feed(bytes) : std::string(bytes));
  await_pause(pipe);
  if (pipe.is_terminal) copy_window_size(pipe.fd);
  return bytes.size();
}

// Reads what is there now, and the end of the pipe if that follows. A grandchild may go on writing for ever.
void Child::drain(Pipe& pipe) {
  int waiting = 0;
  if (!pipe.fd || ::ioctl(pipe.fd.get(), FIONREAD, &waiting) != 0) return;
  if (pipe.is_terminal) waiting += most_bytes_in_terminal;
  for (std::size_t total = 0; total <= static_cast<std::size_t>(waiting);) {
    const std::size_t count = read_some(pipe);
    if (count == 0) return;
    total += count;
  }
}

void Child::finish(Pipe& pipe) {
  pipe.pause.reset();
  pass_on(pipe, pipe.lines.finish());
  pass_on_logged(pipe, pipe.bars.flush());
}

void Child::pass_on(Pipe& pipe, std::string bytes) {
  tail_.append(bytes);
  if (watcher_) watcher_(bytes);
  if (!style_.needs_lines()) {
    if (logger_) logger_(bytes);
    if (is_shown_) supervisor_.output().write(pipe.destination, std::move(bytes), Author::child);
    return;
  }
  if (is_shown_ && supervisor_.on_terminal()) supervisor_.write_lines(pipe.destination, styled(bytes));
  pass_on_logged(pipe, pipe.bars.feed(std::move(bytes), label_, supervisor_.loop().now()));
}

void Child::pass_on_logged(const Pipe& pipe, std::string lines) {
  if (logger_) logger_(lines);
  if (is_shown_ && !supervisor_.on_terminal()) supervisor_.write_lines(pipe.destination, styled(std::move(lines)));
}

// Nobody waits at a log for a prompt, and there a line should be broken only if its writer has really stopped.
void Child::await_pause(Pipe& pipe) {
  pipe.pause.reset();
  const bool is_bar = pipe.bars.holds_drawing() || pipe.lines.is_redrawing();
  if (pipe.lines.unfinished().empty() && !pipe.bars.holds_drawing()) return;
  Duration moment = is_bar ? BarThinner::between_lines : 1s;
  if (supervisor_.on_terminal()) moment = 100ms;
  pipe.pause = supervisor_.loop().after(moment, [this, &pipe] { show_unfinished(pipe); });
}

void Child::show_unfinished(Pipe& pipe) {
  if (pipe.is_held_back) return;  // It has paused only since it is made to wait.
  if (!supervisor_.on_terminal()) pass_on_logged(pipe, pipe.bars.flush());
  const std::string& text = pipe.lines.unfinished();
  const bool may_be_json = style_.keeps_json && text.starts_with('{');
  if (is_shown_ && !text.empty() && !may_be_json) supervisor_.write_unfinished(pipe.destination, styled(label_ + text));
}

std::string Child::styled(std::string lines) const {
  const bool may_have_json = style_.keeps_json && contains(lines, "{");
  if (!style_.has_timestamps && !may_have_json) return lines;
  LineStyle style{.prefix = label_};
  if (style_.has_timestamps) style.prefix = cat(utc_text(std::chrono::system_clock::now()), ' ', label_);
  if (style_.keeps_json) style.json_worker = style_.name;
  return restyle_lines(lines, label_, style);
}

}  // namespace muster
