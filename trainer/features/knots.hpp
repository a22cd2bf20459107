// A tabular model sees a number as its position among the quantiles of its column, which are called the knots. So
// neither a column's units nor its skew nor its outliers matter.
#pragma once

#include <limits>
#include <vector>

#include "base/seeded.hpp"

namespace muster::train {

/// Finds the knots from a sample of bounded size. The same values in the same order give the same knots.
class KnotSample {
 public:
  void add(float value);
  /// They ascend from the lowest value to the highest, and there is at least one.
  [[nodiscard]] std::vector<double> knots();

 private:
  std::vector<float> sample_;
  std::uint64_t count_ = 0;
  float lowest_ = std::numeric_limits<float>::infinity();
  float highest_ = -std::numeric_limits<float>::infinity();
  Seeded random_{Seeded::sampling};
};

/// With the knots 10, 20 and 50, the value 15 is at 0.5 and 35 at 1.5. Beyond the outer knots the position goes on at
/// the same rate at first, but never gets further than three bins. A gap stays NaN.
float position_among(const std::vector<double>& knots, double value);

}  // namespace muster::train
