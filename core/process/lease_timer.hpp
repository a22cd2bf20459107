#pragma once

#include <map>
#include <vector>

#include "base/time.hpp"
#include "process/tripwire.hpp"

namespace muster {

/// Has the kernel kill process groups at a deadline, even if they and this process are all frozen then.
///
/// Killing them after a thaw would be too late: a worker may write its stale checkpoint in its first millisecond. A
/// kernel timer can signal only the process that has set it, so a small process sets one to kill itself. Its death
/// closes a pipe, and that sets off a Tripwire for each group.
class LeaseTimer {
 public:
  /// Throws an Error if the process cannot be started.
  explicit LeaseTimer(BootClock::time_point deadline);
  LeaseTimer(const LeaseTimer&) = delete;
  LeaseTimer& operator=(const LeaseTimer&) = delete;
  /// Kills nothing but its own process.
  ~LeaseTimer();

  void renew(BootClock::time_point deadline) const;
  /// It does nothing while descriptors are short, so call it again and again.
  void cover(pid_t group);
  void uncover(pid_t group);

  /// It is true before any of the groups dies.
  [[nodiscard]] bool has_expired() const;
  /// Its process's number, which is also its session's.
  [[nodiscard]] pid_t pid() const { return pid_; }

 private:
  pid_t pid_ = 0;
  Fd renewals_;
  Fd lifeline_;  // The other end is open for as long as the timer's process lives.
  std::map<pid_t, Tripwire> armed_;
  // These stay open, since closing one would set off the armed ones under gVisor and before Linux 5.6.
  std::vector<Tripwire> unused_;
};

}  // namespace muster
