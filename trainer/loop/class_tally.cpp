#include "trainer/loop/class_tally.hpp"

#include <algorithm>
#include <cmath>

namespace muster::train {

ClassTally::ClassTally(std::size_t classes) : classes_(classes), counts_(classes * stride()) {}

bool ClassTally::has_histograms() const {
  constexpr std::size_t most_classes = 10;
  return classes_ <= most_classes;
}

void ClassTally::add(std::span<const float> logits, std::size_t label) {
  constexpr double widest_log_odds = 20;
  const auto best = std::ranges::max_element(logits);
  ++counts_[label * stride() + rows];
  if (best == logits.begin() + static_cast<std::ptrdiff_t>(label)) ++counts_[label * stride() + hits];
  if (!has_histograms()) return;

  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - *best);
  for (std::size_t other = 0; other < classes_; ++other) {
    const double own = std::exp(double{logits[other]} - *best);
    const double position = (std::log(own / (sum - own)) / widest_log_odds + 1) / 2;
    const auto bin = static_cast<std::size_t>(std::fmin(std::fmax(position * bins, 0), bins - 1));
    ++counts_[other * stride() + histograms + (other == label ? 0 : bins) + bin];
  }
}

std::size_t ClassTally::commonest_class() const {
  std::size_t commonest = 0;
  for (std::size_t label = 1; label < classes_; ++label) {
    if (count(label, rows) > count(commonest, rows)) commonest = label;
  }
  return commonest;
}

double ClassTally::share_of(std::size_t label) const {
  double all = 0;
  for (std::size_t other = 0; other < classes_; ++other) all += count(other, rows);
  return count(label, rows) / all;
}

std::optional<double> ClassTally::recall(std::size_t label) const {
  if (count(label, rows) == 0) return std::nullopt;
  return count(label, hits) / count(label, rows);
}

double ClassTally::balanced_accuracy() const {
  double sum = 0;
  int present = 0;
  for (std::size_t label = 0; label < classes_; ++label) {
    sum += recall(label).value_or(0);
    present += recall(label) ? 1 : 0;
  }
  return sum / present;
}

// The chance that a row of the class has higher odds than a row of another. Rows in one bin count as half.
double ClassTally::auc_of(std::size_t label) const {
  double others_below = 0;
  double pairs_in_order = 0;
  for (std::size_t bin = 0; bin < bins; ++bin) {
    const double others = count(label, histograms + bins + bin);
    pairs_in_order += count(label, histograms + bin) * (others_below + others / 2);
    others_below += others;
  }
  return pairs_in_order / (count(label, rows) * others_below);
}

std::optional<double> ClassTally::auc() const {
  if (!has_histograms() || share_of(commonest_class()) == 1) return std::nullopt;
  double mean = 0;
  for (std::size_t label = 0; label < classes_; ++label) {
    if (count(label, rows) > 0) mean += share_of(label) * auc_of(label);
  }
  return mean;
}

}  // namespace muster::train
