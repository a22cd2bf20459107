#pragma once

#include "base/log.hpp"
#include "process/supervisor.hpp"
#include "process/traffic.hpp"
#include "topology/snapshot.hpp"

namespace muster {

/// Whether two looks at a worker, and what it has done between them, show that it has sat in one collective all along.
bool is_stuck_in_collective(const WorkerSnapshot& before, const WorkerSnapshot& now, const Traffic& between);

/// Once a peer is gone, kills the workers that cannot be saving, so that the job need not wait out their grace period.
///
/// A Python handler runs only when the call that it has interrupted returns, and a collective whose peer has died may
/// never return. So a worker is killed if it stays in one collective, and has written nothing since the signal.
class StuckWorkers {
 public:
  using Look = std::function<void(std::function<void(const ReplicaSnapshot&)>)>;

  /// Make it just before the workers are signalled. `look` must not call back once this has been destroyed.
  StuckWorkers(Supervisor& supervisor, const Log& log, const Descendants& descendants, Look look);

  /// Call it once a peer has failed or gone. Further calls do nothing.
  void begin();

 private:
  struct Suspect {
    WorkerSnapshot seen;
    TrafficMeter meter;
  };

  void look_after(Duration delay);
  void judge(const ReplicaSnapshot& snapshot);
  [[nodiscard]] bool has_written(const ProcessInfo& process) const;

  Supervisor& supervisor_;
  const Log& log_;
  Look look_;
  std::map<pid_t, std::uint64_t> written_at_signal_;
  std::map<pid_t, Suspect> suspects_;
  Subscription next_look_;
};

}  // namespace muster
