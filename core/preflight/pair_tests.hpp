#pragma once

#include <set>

#include "preflight/probe.hpp"

namespace muster::preflight {

/// The tests of the links between nodes. A bad reading has two ends, so both are tried with other partners. With four
/// nodes, of which node 1 is slow:
///
///   round 1    0-1 slow    2-3 good    2 and 3 are proven
///   round 2    0-2 good    1-3 slow    0 is proven too
///   round 3                1-2 slow    1 has been slow three times, with at least two proven partners
///
/// GPU i is paired with GPU i, so that one bad adapter is not averaged away. The GPUs of one number make a rail, and
/// each rail is judged by itself. TCP has a single one.
class PairTests {
 public:
  PairTests() = default;
  PairTests(Test test, const std::set<int>& nodes, std::set<int> rails, const Measurements& measurements);

  /// One round, in which no node has two partners.
  [[nodiscard]] std::vector<Probe> next_probes() const;

  /// One for each node that is to blame.
  [[nodiscard]] std::vector<Finding> findings() const;
  /// The bad readings for which no node is to blame.
  [[nodiscard]] Measurements unexplained() const;
  [[nodiscard]] const Measurements& measurements() const { return measurements_; }
  [[nodiscard]] double usual_rate(const Probe& probe) const { return rails_.at(probe.devices.front().gpu).usual_rate; }
  [[nodiscard]] bool is_good(const Measurement& measurement) const;

 private:
  /// One node's end of a rail.
  struct End {
    std::vector<int> partners;  // One for each reading.
    Reading best;
    bool has_been_alone = false;
    bool is_proven = false;  // It has had a good reading.
  };

  struct Rail {
    std::set<std::pair<int, int>> pairs;  // Those that have been measured.
    double usual_rate = 0;                // It is 0 while no pair has worked.
  };

  void add(const Measurement& measurement);
  void find_usual_rates();
  [[nodiscard]] bool is_to_blame(DeviceId device) const;
  [[nodiscard]] std::set<int> rails_in_doubt(int node) const;
  [[nodiscard]] std::optional<int> choose_partner(int node, const std::set<int>& rails,
                                                  const std::set<int>& free) const;

  Test test_ = Test::tcp_link;
  std::set<int> nodes_;
  std::map<int, Rail> rails_;
  std::map<DeviceId, End> ends_;
  std::map<int, int> blamed_rails_;  // By node.
  Measurements measurements_;
};

}  // namespace muster::preflight
