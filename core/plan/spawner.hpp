#pragma once

#include <set>

#include "process/child.hpp"
#include "topology/roster.hpp"

namespace muster {

/// Where a replica's workers come from. This one starts each afresh, and one for --standby has them waiting.
class Spawner {
 public:
  explicit Spawner(Supervisor& supervisor) : supervisor_(supervisor) {}
  virtual ~Spawner() = default;

  /// The replica's `worker`th in that round. Throws as spawn does.
  virtual Spawned spawn_worker(const Roster& /*roster*/, int /*worker*/, Command command) {
    return Child::spawn_below(supervisor_, std::move(command));
  }
  /// Call it when this replica's workers have started, or it has set up as a reserve.
  virtual void prepare_after(const Roster& /*roster*/, bool /*is_member*/) {}
  /// The workers are about to be stopped before their work is done.
  virtual void tell_of_stop() {}
  /// Of the processes that wait for a later round, which the end of this one must spare.
  [[nodiscard]] virtual std::set<pid_t> sessions() const { return {}; }

 protected:
  [[nodiscard]] Supervisor& supervisor() const { return supervisor_; }

 private:
  Supervisor& supervisor_;
};

}  // namespace muster
