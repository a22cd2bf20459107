#pragma once

#include <set>

#include "base/time.hpp"
#include "topology/outcome.hpp"
#include "topology/roster.hpp"

namespace muster {

/// What the leader has learnt of its nodes over the attempts. They are known by the platform's numbers.
///
/// Replacing a node is also an experiment. Its stand-in gets the same ranks, and so the same work. Say that node 1
/// fails, node 5 stands in for it, and fails alike. Then the fault has followed the ranks, and is the program's.
class Fitness {
 public:
  /// Whether the last attempt that failed was blamed on that node alone.
  [[nodiscard]] bool was_blamed_last(int node) const { return node >= 0 && node == last_blamed_; }
  /// With -1, no single node was.
  void blame(int node) { last_blamed_ = node; }

  /// `failure` names the node and its host. A member's came when its round had that `age`.
  void drop(const Outcome& failure, std::optional<Duration> age);
  /// Gives the places of dropped members to these nodes, which are about to train.
  void seat_newcomers(const std::vector<int>& nodes);
  [[nodiscard]] const StandIns& stand_ins() const { return stand_ins_; }

  /// Those of the failures that are a stand-in's, and like the one for which it stands in.
  void note_relapses(const std::vector<Outcome>& failures, Duration age);
  /// Whether the relapses have shown that such a failure follows the ranks.
  [[nodiscard]] bool is_programs_fault(const Outcome& failure) const;
  /// Forgets that nodes were dropped for such a failure, and returns them.
  std::vector<int> acquit(const Outcome& failure);

  [[nodiscard]] Strings unfit_hosts() const;

 private:
  struct Dropped {
    int node = 0;
    std::string host;
    std::string likeness;
  };

  /// A place that a node was dropped from.
  struct Swap {
    Duration age{};    // Of the round in which that node failed.
    int relapses = 0;  // How many stand-ins have failed alike there.
  };

  [[nodiscard]] int place_of(int node) const { return stand_ins_.contains(node) ? stand_ins_.at(node) : node; }

  int last_blamed_ = -1;
  std::vector<Dropped> dropped_;
  std::set<int> vacant_places_;
  StandIns stand_ins_;
  std::map<std::string, std::map<int, Swap>> swaps_;  // By the failure's likeness, and then by the place.
};

/// Failures that are alike have the same. It has no message, since those hold ranks, steps and addresses.
std::string likeness_of(const Outcome& failure);

}  // namespace muster
