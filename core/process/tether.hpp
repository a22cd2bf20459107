#pragma once

#include "process/lease_timer.hpp"
#include "process/supervisor.hpp"

namespace muster {

/// Ties the process groups below the supervisor to its life and to its lease. The kernel kills them when the supervisor
/// dies, also if its init dies with it, and when this is destroyed.
///
/// A worker's own group is tied as it starts. Those that it makes later, as a launcher does, are found by looking.
class Tether {
 public:
  /// `lasting_sessions` gives those that outlive a round. The end of the lease spares them.
  Tether(Supervisor& supervisor, std::function<std::set<pid_t>()> lasting_sessions);

  void tie(pid_t group);

  /// The groups are killed at that time, unless this is called again. Throws an Error if the kernel cannot see to it.
  void lease_until(BootClock::time_point deadline);
  void end_lease() { lease_.reset(); }
  [[nodiscard]] bool has_lease_expired() const { return lease_ && lease_->has_expired(); }
  /// The lasting sessions, and that of the lease's own process.
  [[nodiscard]] std::set<pid_t> spared_sessions() const;

 private:
  // Both ends of one connection. Whichever is closed first sets off the other. A pipe would not do: gVisor sets off its
  // writing end at once.
  struct Tie {
    Tripwire one;
    Tripwire other;
  };

  void tie_to_life(pid_t group);
  void look();

  Supervisor& supervisor_;
  std::function<std::set<pid_t>()> lasting_sessions_;
  std::map<pid_t, Tie> ties_;
  std::optional<LeaseTimer> lease_;
  Subscription next_look_;
};

}  // namespace muster
