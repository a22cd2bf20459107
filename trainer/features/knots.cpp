#include "trainer/features/knots.hpp"

#include <algorithm>
#include <cmath>

namespace muster::train {
namespace {

constexpr std::size_t largest_sample = 16384;
constexpr std::size_t most_bins = 32;

double softly_clipped(double distance) {
  constexpr double furthest = 3;
  return furthest * std::tanh(distance / furthest);
}

// A value such as 0 may fill most of a column. It needs only one knot, so it counts for no more than one bin's rows.
std::vector<float> without_crowds(const std::vector<float>& sorted) {
  const std::size_t most_copies = sorted.size() / most_bins;
  std::vector<float> thinned;
  for (std::size_t at = 0; at < sorted.size(); ++at) {
    if (at < most_copies || sorted[at - most_copies] != sorted[at]) thinned.push_back(sorted[at]);
  }
  return thinned;
}

// A binary search without branches. All bins are equally likely, so the processor could not predict any.
std::size_t bin_of(const std::vector<double>& knots, double value) {
  std::size_t first = 0;
  for (std::size_t bins = knots.size() - 1; bins > 1; bins -= bins / 2)
    first += static_cast<std::size_t>(knots[first + (bins / 2)] <= value) * (bins / 2);
  return first;
}

}  // namespace

// This is reservoir sampling: every value so far is equally likely to be in the sample.
void KnotSample::add(float value) {
  lowest_ = std::min(lowest_, value);
  highest_ = std::max(highest_, value);
  ++count_;
  if (sample_.size() < largest_sample) {
    sample_.push_back(value);
    return;
  }
  const std::uint64_t place = random_.next() % count_;
  if (place < largest_sample) sample_[place] = value;
}

std::vector<double> KnotSample::knots() {
  if (sample_.empty()) return {0};
  std::ranges::sort(sample_);
  sample_.front() = lowest_;
  sample_.back() = highest_;
  // A column of few values gets a knot for each, however rare some are.
  std::vector<double> knots;
  std::ranges::unique_copy(sample_, std::back_inserter(knots));
  if (knots.size() <= most_bins + 1) return knots;
  knots.clear();
  sample_ = without_crowds(sample_);
  for (std::size_t at = 0; at <= most_bins; ++at) {
    const float quantile = sample_[at * (sample_.size() - 1) / most_bins];
    if (knots.empty() || quantile > knots.back()) knots.push_back(quantile);
  }
  return knots;
}

float position_among(const std::vector<double>& knots, double value) {
  if (std::isnan(value)) return std::numeric_limits<float>::quiet_NaN();
  if (knots.size() == 1) return 0;
  const std::size_t bin = bin_of(knots, value);
  double within = (value - knots[bin]) / (knots[bin + 1] - knots[bin]);
  if (within < 0) within = softly_clipped(within);
  if (within > 1) within = 1 + softly_clipped(within - 1);
  return static_cast<float>(static_cast<double>(bin) + within);
}

}  // namespace muster::train
