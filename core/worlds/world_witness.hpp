#pragma once

#include <map>
#include <memory>

#include "worlds/hook_report.hpp"

namespace muster {

/// Passes on to the leader's WorldJudge what one trainer's processes do about worlds in one round, with the place that
/// each was given. It does no I/O.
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
    /// As for kill(2), a negative number means a process group.
    virtual bool is_alive(pid_t pid) = 0;
    /// Whether the workers have joined the MPI world.
    virtual bool uses_mpi() = 0;
  };

  WorldWitness(Situation situation, Effects& effects) : job_(std::move(situation)), effects_(effects) {}

  void saw(int copy, const HookReport& report);
  void saw_own_rendezvous(int copy);
  /// What it has left running in its process group may still join a world.
  void succeeded(int copy, pid_t group);
  /// Tells of the processes that have ended in a world, and of the copies of which nothing is left.
  void tick();

 private:
  void tell(int copy, message::WorldNews news);
  [[nodiscard]] message::WorldNews::Contact contact_of(const HookReport& report);

  Situation job_;
  Effects& effects_;
  std::map<pid_t, int> in_world_;   // The copy of each such process.
  std::map<pid_t, int> succeeded_;  // The copy of each such group.
};

}  // namespace muster
