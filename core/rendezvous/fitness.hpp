#pragma once

#include <set>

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

  /// `failure` names the node and its host.
  void drop(const Outcome& failure, bool was_member);
  /// Gives the places of dropped members to these nodes, which are about to train.
  void seat_newcomers(const std::vector<int>& nodes);
  [[nodiscard]] const StandIns& stand_ins() const { return stand_ins_; }

  /// Takes note of each that is a stand-in's, and alike. Returns whether that shows the program to be at fault.
  bool is_programs_fault(const std::vector<Outcome>& failures);
  /// Forgets that nodes were dropped for such a failure, and returns them.
  std::vector<int> acquit(const Outcome& failure);

  [[nodiscard]] Strings unfit_hosts() const;

 private:
  struct Dropped {
    int node = 0;
    std::string host;
    std::string likeness;
  };

  [[nodiscard]] int place_of(int node) const { return stand_ins_.contains(node) ? stand_ins_.at(node) : node; }

  int last_blamed_ = -1;
  std::vector<Dropped> dropped_;
  std::set<int> vacant_places_;
  StandIns stand_ins_;
  /// By a failure's likeness and the place that was vacated for it: how many stand-ins have failed alike there.
  std::map<std::string, std::map<int, int>> relapses_;
  std::set<std::string> programs_faults_;
};

/// Failures that are alike have the same. It has no message, since those hold ranks, steps and addresses.
std::string likeness_of(const Outcome& failure);

}  // namespace muster
