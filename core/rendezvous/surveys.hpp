#pragma once

#include <functional>
#include <map>

#include "rendezvous/messages.hpp"

namespace muster {

/// The leader's open questions to the trainers, whose answers it puts together into one snapshot each. It does no I/O.
class Surveys {
 public:
  using Answered = std::function<void(std::vector<WorkerSnapshot> workers)>;

  /// Returns its id. `hosts` has the name of each trainer's. A trainer that has not answered in time is unreachable.
  int open(std::shared_ptr<const Roster> roster, std::map<Replica, std::string> hosts, Time deadline,
           Answered answered);
  void answer(int id, Replica trainer, const ReplicaSnapshot& snapshot);
  /// For a trainer that has gone after its workers had succeeded.
  void answer_as_finished(int id, Replica trainer) { open_.at(id).finished.insert(trainer); }
  void tick(Time now);

 private:
  struct Open {
    std::shared_ptr<const Roster> roster;
    std::map<Replica, std::string> hosts;
    Time deadline;
    Answered answered;
    std::map<Replica, ReplicaSnapshot> answers;
    std::set<Replica> finished;
  };

  void close(int id);

  std::map<int, Open> open_;
  int last_id_ = 0;
};

}  // namespace muster
