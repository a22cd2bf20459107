#pragma once

#include "preflight/probe.hpp"

namespace muster::preflight {

/// The tests that need no other node. Each subject, which is a device or all the GPUs of a node, is held against the
/// median of those like it. A slow one is measured twice more, and its best reading counts. A failure is final.
class SoloTests {
 public:
  struct Subject {
    Probe probe;
    int tries = 0;
    Reading reading;
    double usual_rate = 0;

    [[nodiscard]] bool has_passed() const { return tries > 0 && !reading.has_failed(); }
    [[nodiscard]] bool is_slow() const;
    [[nodiscard]] Finding finding() const { return {probe.test, probe.devices.front(), reading, usual_rate}; }
  };

  SoloTests() = default;
  /// There is a probe for each subject.
  SoloTests(const std::vector<Probe>& probes, const Measurements& measurements);

  [[nodiscard]] std::vector<Probe> next_probes() const;
  [[nodiscard]] const std::vector<Subject>& subjects() const { return subjects_; }
  /// Whether a subject has passed which shows that this one's failure is its own, and not the image's or Muster's.
  [[nodiscard]] bool has_witness_against(const Subject& failed) const;

 private:
  void find_usual_rates();

  std::vector<Subject> subjects_;
  std::map<int, int> subjects_by_gpu_;
  std::map<int, int> passes_by_gpu_;
};

}  // namespace muster::preflight
