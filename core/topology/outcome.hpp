#pragma once

#include <tuple>

#include "base/time.hpp"
#include "muster/topology.hpp"
#include "topology/stack.hpp"

namespace muster {

/// What an error says of the worker's peers.
enum class PeerLoss : std::uint8_t {
  none,
  connection,  // One has broken, which may have been to anything.
  peer,        // The framework's own connection to one of them has broken.
  timeout,     // It has waited for them in vain.
};

/// What a worker's output says of its failure.
struct Diagnosis {
  std::string line;  // The error itself, or "" if none was found.
  Strings last_lines;
  Frame location;
  PeerLoss loss = PeerLoss::none;
  std::string cause;  // Where the error is a known one.
  std::string cure;
  bool is_permanent = false;  // A restart would meet it again.
  bool is_of_node = false;    // The node is at fault, and not the program.

  bool operator==(const Diagnosis&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.line, self.last_lines, self.location, self.loss, self.cause, self.cure, self.is_permanent,
                    self.is_of_node);
  }
};

/// Why an attempt or a job ended. The leader picks one, and every replica reports that.
struct Outcome {
  enum class Kind : std::uint8_t {
    success,
    worker,   // A process has failed.
    signal,   // A replica was signalled, or the time limit has come.
    lost,     // A replica has gone.
    missing,  // A replica or a service has not come in time.
    hang,
    cannot_start,  // The job is set up wrongly, so a restart would not help.
    output,        // Output was lost.
    growth,        // The attempt gives way to one on more nodes.
  };

  /// What the process that has failed was for.
  enum class Task : std::uint8_t { work, setup, health_check, preflight };

  /// What a signal stands for.
  enum class Stop : std::uint8_t {
    of_replica,  // The job may go on without it.
    by_scheduler,
    at_time_limit,
  };

  Kind kind = Kind::success;
  int status = 0;
  int signal = 0;       // that killed the worker, or stopped the replica
  std::string summary;  // one line
  std::string replica;  // whose fault it is; "" if no single replica's
  std::string host;
  int node = -1;
  int rank = -1;
  Diagnosis error;
  bool is_victim = false;  // the worker seems to have died of another's death
  Task task = Task::work;
  Strings unfit_hosts;  // Only at the job's end, which may be a success.
  Stop stop = Stop::of_replica;
  Duration grace{};  // If the platform lets the workers save for longer than usual.

  // These come from a look at all the workers.
  std::string evidence;
  std::vector<int> waiting;
  std::vector<StackGroup> stacks;

  bool operator==(const Outcome&) const = default;
  [[nodiscard]] bool failed() const { return kind != Kind::success; }
  [[nodiscard]] bool stops_whole_job() const { return kind == Kind::signal && stop != Stop::of_replica; }
  [[nodiscard]] bool is_retry_useless() const {
    return !error.is_of_node && (kind == Kind::cannot_start || error.is_permanent);
  }
  [[nodiscard]] std::string text() const { return failed() ? cat("status ", status, ", ", summary) : "success"; }
  [[nodiscard]] std::string summary_with_error() const {
    return error.line.empty() || contains(summary, error.line) ? summary : cat(summary, " (", error.line, ')');
  }

  static Outcome of(Kind kind, int status, std::string summary) {
    Outcome outcome;
    outcome.kind = kind;
    outcome.status = status;
    outcome.summary = std::move(summary);
    return outcome;
  }
  static auto fields(auto& self) {
    return std::tie(self.kind, self.status, self.signal, self.summary, self.replica, self.host, self.node, self.rank,
                    self.error, self.is_victim, self.task, self.unfit_hosts, self.stop, self.grace, self.evidence,
                    self.waiting, self.stacks);
  }
};

}  // namespace muster
