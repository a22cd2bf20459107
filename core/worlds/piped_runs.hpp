#pragma once

#include <functional>
#include <set>

#include "base/time.hpp"
#include "worlds/hook_report.hpp"

namespace muster {

/// The launchers and ranks whose exit status a pipe hides, as in `torchrun train.py | tee log`. It does no I/O.
class PipedRuns {
 public:
  struct Sources {
    std::function<bool(pid_t)> is_alive;
    /// What the start-up hook has kept of its exit. A process that was killed has left nothing.
    std::function<std::optional<int>(pid_t)> status_of;
  };

  struct Failure {
    std::optional<int> status;
  };

  explicit PipedRuns(Sources sources) : sources_(std::move(sources)) {}

  void saw(int copy, const HookReport& report, Clock::time_point now);
  /// Notices the runs that have ended before their time limit.
  void tick(Clock::time_point now);

  /// Of the last launcher or world that this copy of the command has run, or else of its last program that might have
  /// joined one.
  [[nodiscard]] std::optional<Failure> hidden_failure(int copy) const;

 private:
  struct Run {
    pid_t pid = 0;
    bool is_piped = false;
    bool may_be_killed = false;
    bool is_settled = false;                      // It is known to be a launcher or a rank.
    std::optional<Clock::time_point> time_limit;  // A run that `timeout` stops does what the script meant it to.
  };

  Sources sources_;
  std::set<int> has_trained_;                  // The copies that have run a launcher or joined a world.
  std::map<int, std::vector<Run>> last_runs_;  // By copy: those that were alive when its latest began.
};

}  // namespace muster
