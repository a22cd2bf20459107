// Runs any command as a Muster job, and follows it. Link to muster::muster.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "muster/json.hpp"
#include "muster/topology.hpp"

namespace muster {

/// A running job, or on a platform of several nodes, this replica's part of it. A process may have any number, and may
/// call these functions from any thread. They throw an Error on failure.
///
/// If the program has no handler for SIGTERM, one is set while jobs run. It stops them, and the program dies of the
/// signal when they have saved. A handler of the program's own is left alone, and should lead to stop().
class Job {
 public:
  using Duration = std::chrono::milliseconds;

  /// A line of the journal. Only the leader's replica has any.
  struct Event {
    std::string kind;  // Such as "start", "metrics", "loss", and last of all "end".
    int attempt = 0;
    int stage = 0;  // From 1. These two are 0 for the kinds "job" and "metrics".
    std::string replica;
    std::string text;
    Json record;  // The whole line.
    /// As Job::stop. The callback cannot use the handle, which may not have been made yet, or may have been moved.
    std::function<void()> stop_job;
  };

  /// Each is the option of `muster run` with that name. What is left unset has that option's default.
  struct Options {
    Strings command;
    std::vector<Strings> setup;
    std::string framework;
    std::optional<int> procs_per_node;
    std::optional<int> max_restarts;
    std::optional<int> min_nodes;
    std::optional<int> spares;
    std::optional<bool> standby;
    std::optional<Duration> grace;
    std::optional<Duration> join_timeout;
    std::optional<Duration> hang_timeout;
    std::optional<Duration> time_limit;
    std::string log_dir;
    std::string checkpoint_dir;
    std::string platform;
    std::optional<int> nodes;
    std::optional<int> node_rank;
    std::optional<Endpoint> leader;
    Strings run_options;  // Any others, such as {"--progress", "step (\\d+)"}.

    StringMap env;       // Variables to set, besides this process's own.
    std::string folder;  // The job's working folder, or "" for this process's.
    std::string output;  // A file to which the job's stdout and stderr are appended, or "" for this process's own.
    /// Called on a thread of the library's, in order, and for the last time before wait() returns the outcome. If it
    /// throws, the job is stopped, and wait() throws the same.
    std::function<void(const Event&)> on_event;
  };

  /// The process or replica that a failure is blamed on.
  struct Culprit {
    std::string replica;  // Such as "trainer 1".
    std::string host;
    std::optional<int> node;
    std::optional<int> rank;
    std::string file;  // Where in the program it has failed or is stuck, or "".
    int line = 0;
    std::string function;
    std::string error;  // The line of its output that states the error, or "".
    Strings last_lines;
  };

  struct Outcome {
    enum class Kind : std::uint8_t {
      success,
      worker,   // A process has failed.
      signal,   // The job was stopped, by stop(), a signal or its time limit.
      lost,     // A replica has gone.
      missing,  // A replica has not come in time.
      hang,
      setup,   // The job could not start.
      output,  // Output was lost.
    };

    Kind kind = Kind::success;
    int status = 0;  // As `muster run` exits with.
    std::string summary;
    std::optional<Culprit> culprit;
    std::string cause;  // These two are "" unless the error is a known one.
    std::string cure;

    [[nodiscard]] bool succeeded() const { return kind == Kind::success; }
  };

  struct WorkerStatus {
    std::optional<int> rank;
    int node = 0;
    std::string host;
    std::optional<int> pid;
    std::string state;  // As `muster status` shows it.
    std::optional<std::int64_t> step;
  };

  struct Status {
    std::string phase;  // "gathering", "running", "ending", "ended", or "unknown" while it does not answer.
    int attempt = 0;
    int stage = 0;
    std::vector<WorkerStatus> workers;
  };

  /// Starts it in a child process. Wrong options make an Outcome of the kind `setup`.
  explicit Job(Options options);
  Job(Job&& other) noexcept;
  Job& operator=(Job&& other) noexcept;
  /// Stops the job, and waits until its workers have saved. It is also stopped if this process dies.
  /// In a forked child, a copy of the handle can only be destroyed, which leaves the job alone.
  ~Job();

  /// As a platform's SIGTERM would, so the workers get their grace period. It returns at once.
  void stop();
  /// Ends it without a grace period. It returns at once.
  void kill();
  /// Nothing if the job still runs after `timeout`.
  std::optional<Outcome> wait(Duration timeout);
  /// Without a deadline of its own. Options::time_limit gives the job one.
  Outcome wait();
  /// It takes two seconds at most.
  [[nodiscard]] Status status() const;

 private:
  class Process;
  [[nodiscard]] Process& process() const;

  std::shared_ptr<Process> process_;
};

}  // namespace muster
