#pragma once

#include "muster/worker.hpp"
#include "trainer/features/dataset.hpp"
#include "trainer/loop/class_tally.hpp"
#include "trainer/loop/device_rows.hpp"
#include "trainer/model/network.hpp"

namespace muster::train {

/// Of the held-out rows of all ranks.
struct Score {
  double loss = 0;
  double accuracy = 0;                // of a classification
  std::optional<ClassTally> classes;  // likewise
  double trivial_loss = 0;            // of a regression that always gives the mean of the training's labels
};

/// By name, the most important first.
using Importances = std::vector<std::pair<std::string, double>>;

/// Tries a network on the held-out rows. Every rank must make the same calls.
class Evaluator {
 public:
  static constexpr int batch_rows = 256;

  /// It takes the data set's held-out rows. The network must have room for a batch.
  Evaluator(Worker& worker, Device& device, Network& network, Dataset& dataset);

  Score score();
  /// For each column, how much the loss rises when its cells are shuffled among the rows of a sample. A table of
  /// thousands of columns gets none, since that takes a pass for each.
  Importances importances();

 private:
  backend::LossTotals own_totals(const float* table, std::size_t rows, ClassTally* classes);
  double sample_loss(const std::vector<float>& sample);
  std::vector<float> sum_over_ranks(const std::vector<float>& own);

  Worker& worker_;
  Device& device_;
  Network& network_;
  const Encoding& encoding_;
  int all_rows_;
  std::size_t width_;
  std::vector<float> labels_;  // of this rank's rows
  std::vector<float> sample_;  // some of those rows, in a random order
  Buffer<float> sample_on_device_;
  Buffer<backend::LossTotals> totals_;
  DeviceRows rows_;
};

}  // namespace muster::train
