#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace muster::train {

/// Counts how a classifier does on some rows. The counts lie in one list of floats, so the ranks can sum theirs.
class ClassTally {
 public:
  explicit ClassTally(std::size_t classes);

  void add(std::span<const float> logits, std::size_t label);
  std::vector<float>& counts() { return counts_; }

  [[nodiscard]] std::size_t commonest_class() const;
  [[nodiscard]] double share_of(std::size_t label) const;
  /// The share of a class's rows that were predicted rightly. A class without rows has none.
  [[nodiscard]] std::optional<double> recall(std::size_t label) const;
  /// The mean of the recalls.
  [[nodiscard]] double balanced_accuracy() const;
  /// The area under the ROC curve of each class against all the others, averaged with the classes' rows as weights.
  /// With many classes, or with rows of only one, there is none.
  [[nodiscard]] std::optional<double> auc() const;

 private:
  // For each class: its rows, its hits, and if there are few classes, a histogram of the log-odds that the model gives
  // to it, once of its own rows and once of the others.
  enum Place : std::uint16_t { rows, hits, histograms };
  static constexpr std::size_t bins = 2048;

  [[nodiscard]] bool has_histograms() const;
  [[nodiscard]] std::size_t stride() const { return histograms + (has_histograms() ? 2 * bins : 0); }
  [[nodiscard]] double count(std::size_t label, std::size_t place) const { return counts_[label * stride() + place]; }
  [[nodiscard]] double auc_of(std::size_t label) const;

  std::size_t classes_;
  std::vector<float> counts_;
};

}  // namespace muster::train
