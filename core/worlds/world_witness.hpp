#pragma once

#include <memory>
#include <set>

#include "worlds/hook_report.hpp"

namespace muster {

/// Passes on to the leader's WorldJudge what one trainer's processes do about worlds in one round, with the place that
/// each was given. It leaves out what is no evidence, and does no I/O.
///
/// A copy of the command is known by its rank, which is -1 for the one copy of a command that runs per node.
class WorldWitness {
 public:
  struct Situation {
    std::shared_ptr<const Roster> roster;
    int node = 0;
    bool expects_launcher = false;
  };

  class Effects {
   public:
    virtual ~Effects() = default;
    virtual void tell_leader(const message::WorldNews& news) = 0;
    virtual bool is_alive(pid_t pid) = 0;
    /// Whether the workers have joined the MPI world.
    virtual bool uses_mpi() = 0;
  };

  WorldWitness(Situation situation, Effects& effects) : job_(std::move(situation)), effects_(effects) {}

  void saw(int copy, const HookReport& report);
  void saw_own_rendezvous(int copy);
  /// Tells of the processes that have ended in a world.
  void tick();

 private:
  void tell(int copy, message::WorldNews news);
  [[nodiscard]] bool may_meet_by_other_means(const HookReport& report);

  Situation job_;
  Effects& effects_;
  std::set<pid_t> in_world_;
};

}  // namespace muster
