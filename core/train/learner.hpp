#pragma once

#include "muster/worker.hpp"
#include "train/dataset.hpp"
#include "train/network.hpp"

namespace muster::train {

struct Score {
  double loss;
  double accuracy;
};

/// A network and this rank's share of the data, both on the device.
class Learner {
 public:
  Learner(Worker& worker, Device& device, Dataset dataset, const std::vector<int>& widths);

  [[nodiscard]] Network& network() { return network_; }
  [[nodiscard]] const Lanes& lanes() const { return lanes_; }

  /// Finds this rank's gradient for the network's next step.
  void backpropagate();
  /// This rank's summed loss since the last call.
  double take_loss();
  /// On the held-out rows of all ranks. Every rank must call it.
  Score evaluate();

 private:
  struct DeviceRows {
    Buffer<float> features;
    Buffer<float> labels;
  };

  DeviceRows move_to_device(Rows& rows);
  void load_batch(const DeviceRows& from, const std::int32_t* positions, int count);
  LossTotals take(const Buffer<LossTotals>& totals);

  Worker& worker_;
  Device& device_;
  Lanes lanes_;
  int features_;
  int held_out_rows_;
  int most_rows_;
  Network network_;
  DeviceRows training_;
  DeviceRows held_out_;
  Buffer<std::int32_t> order_;  // of ordered_epoch_
  int ordered_epoch_ = -1;
  Buffer<std::int32_t> held_out_order_;
  Buffer<LossTotals> training_totals_;
  Buffer<LossTotals> held_out_totals_;
};

}  // namespace muster::train
