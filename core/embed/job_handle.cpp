#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <mutex>

#include "base/parse_json.hpp"
#include "base/thread.hpp"
#include "embed/deferred_sigterm.hpp"
#include "embed/job_records.hpp"
#include "process/capture.hpp"
#include "topology/event_file.hpp"
#include "topology/job_event.hpp"

namespace muster {
namespace {

thread_local const void* followed = nullptr;  // The Process whose thread this is.

// The caller may have closed its standard descriptors, whose numbers the job needs for its own.
Fd above_standard_descriptors(const Fd& file) { return Fd(::fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1)); }

Fd open_output(const std::string& path) {
  constexpr mode_t for_all = 0666;
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, for_all));
  if (!file) throw input_error("cannot open ", path, ": ", errno_text());
  return above_standard_descriptors(file);
}

}  // namespace

// A thread of its own starts `muster`, reads its events and reaps it. A child gets its parent-death signal when the
// thread that started it ends, and the caller's thread may well end before the job does.
class Job::Process : public std::enable_shared_from_this<Process> {
 public:
  void start(Options options) {
    if (!event_file_) throw failure("cannot make a file for the job's events: ", errno_text());
    std::future<void> started = started_.get_future();
    start_thread(
        [self = shared_from_this(), options = std::move(options)]() mutable { self->run(std::move(options)); });
    started.get();
  }

  // A process that has been suspended would not act on it.
  void signal(int signal) {
    const std::scoped_lock lock(mutex_);
    if (pid_ == 0) return;
    ::kill(pid_, signal);
    ::kill(-pid_, SIGCONT);
  }

  /// 0 once it has ended.
  pid_t pid() {
    const std::scoped_lock lock(mutex_);
    return pid_;
  }

  /// Each thread that waits needs a copy of its own.
  [[nodiscard]] std::shared_future<Outcome> outcome() const {
    if (is_in_callback()) throw usage_error("on_event cannot wait for its job, which waits for on_event");
    return outcome_;
  }
  [[nodiscard]] bool is_of_parent_process() const { return ::getpid() != owner_; }
  [[nodiscard]] bool is_in_callback() const { return followed == this; }

 private:
  [[nodiscard]] fs::path event_path() const { return cat("/proc/self/fd/", event_file_.get()); }

  void run(Options options) {
    // The caller's signals are for its own threads.
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    followed = this;
    std::optional<DeferredSigterm> deferral(std::in_place);
    try {
      spawn_muster(options);
    } catch (const std::exception&) {
      deferral.reset();
      started_.set_exception(std::current_exception());
      return;
    }
    started_.set_value();
    try {
      // What the callback has captured is destroyed before anybody's wait ends.
      const Job::Outcome outcome = follow(std::exchange(options.on_event, nullptr));
      deferral.reset();
      ended_.set_value(outcome);
    } catch (...) {
      deferral.reset();
      ended_.set_exception(std::current_exception());
    }
  }

  void spawn_muster(const Options& options) {
    std::error_code ignored;
    if (!options.folder.empty() && !fs::is_directory(options.folder, ignored))
      throw input_error("the job's folder ", options.folder, " is no folder");
    const Strings arguments = run_arguments(options);
    if (contains(join(arguments, ""), std::string(1, '\0')))
      throw usage_error("the job's command or one of its options holds a zero byte");
    const Fd output = options.output.empty() ? Fd() : open_output(options.output);
    Command command = muster_command("run");
    std::ranges::copy(arguments, std::back_inserter(command.argv));
    for (const auto& [name, value] : options.env) command.env[name] = value;
    command.env[event_file_variable] += cat('\n', event_path().native());  // An emulator may be following it too.
    command.inherited_fd = event_file_.get();
    command.folder = options.folder;
    if (!options.folder.empty()) command.env["PWD"] = fs::absolute(options.folder);
    command.shares_output = true;
    command.output_fd = output.get();
    const std::scoped_lock lock(mutex_);
    pid_ = spawn(command).pid;
  }

  // The lock keeps signal() from a number that has been given to a stranger. If the caller ignores SIGCHLD, or has
  // reaped the process itself, the status reads as 0.
  std::optional<Exit> reap() {
    const std::scoped_lock lock(mutex_);
    int status = 0;
    if (::waitpid(pid_, &status, WNOHANG) == 0) return std::nullopt;
    pid_ = 0;
    return Exit::from_wait_status(status);
  }

  Outcome follow(const std::function<void(const Event&)>& on_event) {
    constexpr Duration between_looks{20};
    EventFileReader events(event_path());
    std::optional<Json> failure;
    std::optional<Json> end;  // The workers' last metrics follow it in the journal.
    std::optional<Exit> exit;
    bool has_passed_sigterm_on = false;
    while (!exit) {
      std::this_thread::sleep_for(between_looks);
      if (DeferredSigterm::has_come() && !std::exchange(has_passed_sigterm_on, true)) signal(SIGTERM);
      exit = reap();
      for (const Json& line : events.read()) {
        if (line["event"].text() == outcome_event) {
          failure = line["failure"];
        } else if (line["event"].text() == name_of(JobEvent::Kind::end)) {
          end = line;
        } else {
          call_back(on_event, line);
        }
      }
    }
    if (end) call_back(on_event, *end);
    if (callbacks_error_) std::rethrow_exception(callbacks_error_);
    return read_outcome(failure, *exit);
  }

  void call_back(const std::function<void(const Event&)>& on_event, const Json& line) {
    if (!on_event || callbacks_error_) return;
    Event event = read_event(line);
    event.stop_job = [self = shared_from_this()] { self->signal(SIGTERM); };
    try {
      on_event(event);
    } catch (...) {
      callbacks_error_ = std::current_exception();
      signal(SIGTERM);
    }
  }

  pid_t owner_ = ::getpid();
  Fd event_file_ = above_standard_descriptors(Fd(::memfd_create("events", MFD_CLOEXEC)));
  std::mutex mutex_;  // Guards pid_.
  pid_t pid_ = 0;
  std::exception_ptr callbacks_error_;
  std::promise<void> started_;
  std::promise<Outcome> ended_;
  std::shared_future<Outcome> outcome_ = ended_.get_future();
};

Job::Job(Options options) : process_(std::make_shared<Process>()) { process_->start(std::move(options)); }

Job::Job(Job&& other) noexcept = default;

Job& Job::operator=(Job&& other) noexcept {
  Job replaced(std::move(other));
  process_.swap(replaced.process_);
  return *this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): outcome() throws only in the callback.
Job::~Job() {
  if (!process_ || process_->is_of_parent_process()) return;
  process_->signal(SIGTERM);
  if (!process_->is_in_callback()) process_->outcome().wait();
}

Job::Process& Job::process() const {
  if (!process_) throw usage_error("this Job has been moved away");
  if (process_->is_of_parent_process())
    throw usage_error("this Job belongs to the process that this one was forked from");
  return *process_;
}

void Job::stop() { process().signal(SIGTERM); }

void Job::kill() { process().signal(SIGKILL); }

std::optional<Job::Outcome> Job::wait(Duration timeout) {
  constexpr Duration longest = std::chrono::years(100);  // A longer time would overflow the clock.
  const std::shared_future<Outcome> outcome = process().outcome();
  if (outcome.wait_for(std::min(timeout, longest)) != std::future_status::ready) return std::nullopt;
  return outcome.get();
}

Job::Outcome Job::wait() { return process().outcome().get(); }

Job::Status Job::status() const {
  const pid_t pid = process().pid();
  if (pid == 0) return {.phase = "ended"};
  Command command = muster_command("status");
  command.argv.insert(command.argv.end(), {"--json", "--pid", cat(pid)});
  const Captured answer = capture(command, std::chrono::seconds(2));
  if (answer.status != 0) return {.phase = process().pid() == 0 ? "ended" : "unknown"};
  return read_status(parse_json(answer.output, answer.output.size()));
}

}  // namespace muster
