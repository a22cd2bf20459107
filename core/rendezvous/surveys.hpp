#pragma once

#include "rendezvous/leader_context.hpp"

namespace muster {

/// The leader's open questions to the trainers, whose answers it puts together into one snapshot each.
class Surveys {
 public:
  using Answered = std::function<void(const JobSnapshot&)>;

  explicit Surveys(LeaderContext& context) : context_(context) {}

  /// Asks the running round's trainers. One that has not answered in time is unreachable.
  void open(Depth depth, Answered answered);
  void answer(Replica trainer, const message::Surveyed& answer);
  void tick();

 private:
  struct Open {
    std::shared_ptr<const Roster> roster;
    Depth depth;
    Time deadline;
    Answered answered;
    std::map<Replica, std::string> hosts;
    std::map<Replica, ReplicaSnapshot> answers;
    std::set<Replica> finished;  // They have gone after their workers had succeeded.
  };

  void close(int id);

  LeaderContext& context_;
  std::map<int, Open> open_;
};

}  // namespace muster
