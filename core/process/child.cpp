#include "process/child.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <csignal>
#include <utility>

#include "base/format.hpp"

namespace muster {
namespace {

constexpr Duration longest_start = 100ms;  // The loop waits for this.
constexpr Duration filters_after_success = 30s;
// The other ranks fail of a failure within moments, and the leader waits only two seconds for the cause of that.
constexpr Duration filters_after_failure = 1s;
// What filters hold when their script ends is not kept waiting for a slow reader, since they are killed soon.
constexpr std::uint64_t most_bytes_in_filters = std::uint64_t{4} << 20U;

}  // namespace

Spawned Child::spawn_below(const Supervisor& supervisor, Command command) {
  command.time_to_start = longest_start;
  command.env.erase(terminal_variable);
  if (supervisor.on_terminal()) command.env[terminal_variable] = "1";
  return spawn(command);
}

Child::Child(Supervisor& supervisor, const Command& command, OutputStyle style, std::function<void(Exit)> exited)
    : Child(supervisor, spawn_below(supervisor, command), std::move(style), std::move(exited)) {}

Child::Child(Supervisor& supervisor, Spawned spawned, OutputStyle style, std::function<void(Exit)> exited)
    : supervisor_(supervisor), style_(std::move(style)), label_(style_.label()), pid_(spawned.pid) {
  filters_.emplace(FilterWatch::Context{supervisor.loop(), pid_, [this] { return bytes_written_; },
                                        [this] { return is_held_back(); }});
  const LineLabeller lines(label_, supervisor.on_terminal());
  pipes_.push_back({std::move(spawned.out), STDOUT_FILENO, lines, {}});
  pipes_.push_back({std::move(spawned.err), STDERR_FILENO, lines, {}});
  for (Pipe& pipe : pipes_) {
    ::fcntl(pipe.fd.get(), F_SETFL, O_NONBLOCK);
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
    pass_on(pipe, pipe.lines.finish());
    if (pipe.mid_line && pipe.destination == STDERR_FILENO) pass_on(pipe, "\n");  // Our own messages follow there.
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

void Child::stop_group(int signal) {
  if (!group_alive()) return;
  std::set<pid_t> members;
  for (const ProcessInfo& process : descendants_in_session(pid_)) {
    if (::getpgid(process.pid) == pid_) members.insert(process.pid);
  }
  if (std::ranges::any_of(members, is_filter)) {
    make_room_for_filters();
    filters_->signal_filters_last(members, signal);
  } else {
    signal_group(signal);
  }
}

void Child::make_room_for_filters() {
  unheld_until_ = bytes_written_ + most_bytes_in_filters;
  for (Pipe& pipe : pipes_) {
    if (pipe.is_held_back) watch(pipe);
  }
}

void Child::when_output_is_complete(Exit exit, const Callback& callback) {
  if (!group_alive()) {
    callback();
    return;
  }
  make_room_for_filters();
  const bool has_succeeded = exit.status() == 0;
  filters_->await(has_succeeded ? filters_after_success : filters_after_failure, has_succeeded, [this, callback] {
    for (Pipe& pipe : pipes_) drain(pipe);
    callback();
  });
}

void Child::signal_program(int signal, ProcessClassifier classify, bool ends_job) {
  if (!group_alive()) return;
  const SignalRoute route = route_signal(pid_, classify, signal, ends_job);
  if (route.is_unwanted()) {
    if (ends_job) {
      stop_group(signal);
    } else {
      signal_group(signal);
    }
    return;
  }
  // The shells come first, or one might start its next command when the program ends.
  for (const pid_t shell : route.shells) ::kill(shell, signal);
  for (const pid_t program : route.programs) ::kill(program, signal);
  if (ends_job) ending_ = route;
}

// Those that have ended are forgotten at once, before their numbers can be given to strangers.
bool Child::program_alive() {
  const auto has_ended = [](pid_t pid) {
    const auto info = process_info(pid);
    return !info || info->has_ended();
  };
  std::erase_if(ending_.programs, has_ended);
  std::erase_if(ending_.spared, [](pid_t pid) { return ::kill(pid, 0) != 0; });
  return !ending_.programs.empty();
}

// The tree is read afresh, since a wrapper may have started its next step by now.
void Child::signal_spared(int signal) {
  std::set<pid_t> rest(ending_.spared.begin(), ending_.spared.end());
  if (group_alive()) {
    for (const ProcessInfo& process : session_tree(pid_)) {
      if (rest.contains(process.parent)) rest.insert(process.pid);
    }
  }
  // Those have had it, and may be running their traps.
  for (const pid_t shell : ending_.shells) rest.erase(shell);
  make_room_for_filters();
  filters_->signal_filters_last(rest, signal);
  ending_ = {};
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
  if (count < 0) return 0;
  if (count == 0) {
    pass_on(pipe, pipe.lines.finish());
    pipe.watch.reset();
    pipe.is_held_back = false;
    pipe.fd.close();
    return 0;
  }
  const std::string_view bytes(chunk.data(), static_cast<std::size_t>(count));
  bytes_written_ += bytes.size();
  pipe.mid_line = !style_.needs_lines() && !bytes.ends_with('\n');
  pass_on(pipe, style_.needs_lines() ? pipe.lines.feed(bytes) : std::string(bytes));
  return bytes.size();
}

// Reads what is there now, and the end of the pipe if that follows. A grandchild may go on writing for ever.
void Child::drain(Pipe& pipe) {
  int waiting = 0;
  if (!pipe.fd || ::ioctl(pipe.fd.get(), FIONREAD, &waiting) != 0) return;
  for (std::size_t total = 0; total <= static_cast<std::size_t>(waiting);) {
    const std::size_t count = read_some(pipe);
    if (count == 0) return;
    total += count;
  }
}

void Child::pass_on(const Pipe& pipe, std::string bytes) {
  tail_.append(bytes);
  if (watcher_) watcher_(bytes);
  if (!is_shown_) return;
  if (!style_.needs_lines()) {
    supervisor_.output().write(pipe.destination, std::move(bytes));
    return;
  }
  const bool may_have_json = style_.keeps_json && contains(bytes, "{");
  if (style_.has_timestamps || may_have_json) {
    LineStyle style{.prefix = label_};
    if (style_.has_timestamps) style.prefix = cat(utc_text(std::chrono::system_clock::now()), ' ', label_);
    if (style_.keeps_json) style.json_worker = style_.name;
    bytes = restyle_lines(bytes, label_, style);
  }
  supervisor_.write_lines(pipe.destination, std::move(bytes));
}

}  // namespace muster
