#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <mutex>

#include "embed/job_records.hpp"
#include "process/capture.hpp"
#include "topology/event_file.hpp"

namespace muster {

// A thread of its own starts `muster`, reads its events and reaps it. A child gets its parent-death signal when the
// thread that started it ends, and the caller's thread may well end before the job does.
class Job::Process {
 public:
  explicit Process(Options options) : options_(std::move(options)), event_file_(::memfd_create("events", MFD_CLOEXEC)) {
    if (!event_file_) throw failure("cannot make a file for the job's events: ", errno_text());
    outcome_ = std::async(std::launch::async, &Process::run, this);
    started_.get_future().get();
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    stop();
    outcome_.wait();
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    if (pid_ != 0) ::kill(pid_, SIGTERM);
  }

  /// 0 once it has ended.
  pid_t pid() {
    const std::scoped_lock lock(mutex_);
    return pid_;
  }

  /// Each thread that waits needs a copy of its own.
  [[nodiscard]] std::shared_future<Outcome> outcome() const { return outcome_; }

 private:
  [[nodiscard]] fs::path event_path() const { return cat("/proc/self/fd/", event_file_.get()); }

  void start() {
    Command command = muster_command("run");
    std::ranges::copy(run_arguments(options_), std::back_inserter(command.argv));
    for (const auto& [name, value] : options_.env) command.env[name] = value;
    command.env[event_file_variable] += cat('\n', event_path().native());  // An emulator may be following it too.
    command.inherited_fd = event_file_.get();
    command.folder = options_.folder;
    command.shares_output = true;
    std::error_code ignored;
    if (!options_.folder.empty() && !fs::is_directory(options_.folder, ignored))
      throw input_error("the job's folder ", options_.folder, " does not exist");
    Fd output;
    if (!options_.output.empty()) {
      constexpr mode_t for_all = 0666;
      output = Fd(::open(options_.output.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, for_all));
      if (!output) throw input_error("cannot open ", options_.output, ": ", errno_text());
      command.output_fd = output.get();
    }
    const std::scoped_lock lock(mutex_);
    pid_ = spawn(command).pid;
  }

  // The lock keeps stop() from signalling a number that has been given to a stranger.
  std::optional<Exit> reap() {
    const std::scoped_lock lock(mutex_);
    int status = 0;
    const pid_t reaped = ::waitpid(pid_, &status, WNOHANG);
    if (reaped == 0) return std::nullopt;
    pid_ = 0;
    if (reaped < 0) throw failure("cannot learn how the job ended: ", errno_text(), "; is SIGCHLD ignored?");
    return Exit::from_wait_status(status);
  }

  void pass_on(const Json& line) {
    if (line["event"].text() == outcome_event) {
      failure_ = line["failure"];
    } else if (options_.on_event && !callbacks_error_) {
      try {
        options_.on_event(read_event(line));
      } catch (...) {
        callbacks_error_ = std::current_exception();
        stop();
      }
    }
  }

  Outcome run() {
    constexpr Duration between_looks{20};
    try {
      start();
    } catch (const std::exception&) {
      started_.set_exception(std::current_exception());
      throw;
    }
    started_.set_value();
    EventFileReader events(event_path());
    std::optional<Exit> exit;
    while (!exit) {
      std::this_thread::sleep_for(between_looks);
      exit = reap();
      for (const Json& line : events.read()) pass_on(line);
    }
    if (callbacks_error_) std::rethrow_exception(callbacks_error_);
    return read_outcome(failure_, *exit);
  }

  Options options_;
  Fd event_file_;
  std::mutex mutex_;  // Guards pid_.
  pid_t pid_ = 0;
  Json failure_;
  std::exception_ptr callbacks_error_;
  std::promise<void> started_;
  std::shared_future<Outcome> outcome_;  // It is the last, so its thread is joined before the rest is destroyed.
};

Job::Job(Options options) : process_(std::make_unique<Process>(std::move(options))) {}
Job::Job(Job&& other) noexcept = default;
Job& Job::operator=(Job&& other) noexcept = default;
Job::~Job() = default;

void Job::stop() { process_->stop(); }

std::optional<Job::Outcome> Job::wait(Duration timeout) {
  constexpr Duration longest = std::chrono::years(100);  // A longer time would overflow the clock.
  if (process_->outcome().wait_for(std::min(timeout, longest)) != std::future_status::ready) return std::nullopt;
  return wait();
}

Job::Outcome Job::wait() { return process_->outcome().get(); }

Job::Status Job::status() const {
  const pid_t pid = process_->pid();
  if (pid == 0) return {.phase = "ended"};
  Command command = muster_command("status");
  command.argv.insert(command.argv.end(), {"--json", "--pid", cat(pid)});
  const Captured answer = capture(command, std::chrono::seconds(2));
  if (answer.status != 0) return {.phase = process_->pid() == 0 ? "ended" : "unknown"};
  return read_status(parse_json(answer.output, answer.output.size()));
}

}  // namespace muster
