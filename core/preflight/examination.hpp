#pragma once

#include "preflight/pair_tests.hpp"
#include "preflight/solo_tests.hpp"

namespace muster::preflight {

/// What the measurements so far say of some nodes, and what to measure next. It is a pure function of the two.
///
/// The devices come first, then the links within each node, and then those between nodes. A node that has failed is
/// tested no further. If the GPUs have a failure in common, the links are tested by TCP.
class Examination {
 public:
  Examination(Nodes nodes, const Measurements& measurements);

  /// Those that can run at the same time. When there are none, the examination is complete.
  [[nodiscard]] std::vector<Probe> next_probes() const;

  [[nodiscard]] const Nodes& nodes() const { return nodes_; }
  [[nodiscard]] const SoloTests& devices() const { return devices_; }
  [[nodiscard]] const SoloTests& within_nodes() const { return within_nodes_; }
  [[nodiscard]] const PairTests& links() const { return links_; }

  /// What is some node's own fault.
  [[nodiscard]] const std::vector<Finding>& findings() const { return findings_; }
  /// The failures within nodes that nothing shows to be their own.
  [[nodiscard]] const std::vector<Finding>& shared_failures() const { return shared_failures_; }

 private:
  void sort_out(const SoloTests& tests);
  [[nodiscard]] std::vector<Probe> probes_within_nodes() const;
  [[nodiscard]] std::set<int> common_gpus(const std::set<int>& nodes) const;

  Nodes nodes_;
  std::set<int> sound_nodes_;
  SoloTests devices_;
  SoloTests within_nodes_;
  PairTests links_;
  std::vector<Finding> findings_;
  std::vector<Finding> shared_failures_;
  bool do_gpus_work_ = true;
};

/// One for each GPU, and one for the CPU of each node without any.
std::vector<Probe> probes_of_devices(const Nodes& nodes);

}  // namespace muster::preflight
