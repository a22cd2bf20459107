#pragma once

#include "muster/worker.hpp"
#include "trainer/features/dataset.hpp"
#include "trainer/loop/schedule.hpp"
#include "trainer/model/network.hpp"

namespace muster::train {

struct Score {
  double loss = 0;
  double accuracy = 0;  // of a classification
};

/// A network and this rank's share of the data, both on the device. Every rank must make the same calls.
class Learner {
 public:
  Learner(Worker& worker, Device& device, Dataset& dataset, const Architecture& architecture, const Schedule& schedule);

  [[nodiscard]] Network& network() { return network_; }
  [[nodiscard]] std::int64_t step() const { return step_; }
  /// Whether the training rows stayed on the host, for want of room on the GPU.
  [[nodiscard]] bool rows_are_pinned() const { return training_.table.is_pinned; }
  void resume(const TrainingState& state);

  /// They must not pass the end of an epoch. On a GPU they may still be running when this returns.
  void train(int steps);
  /// The next step's gradient, summed over the ranks. No step is taken.
  std::vector<float> gradient();
  /// This rank's summed loss since the last call.
  double take_loss();
  /// On the held-out rows of all ranks.
  Score evaluate();

 private:
  using Totals = Buffer<backend::LossTotals>;

  struct DeviceRows {
    std::shared_ptr<void> memory;
    backend::SealedTable table{};
  };

  DeviceRows move_to_device(Rows& rows);
  int prepare_epoch();
  void enqueue_step(int rows, bool updates);
  void enqueue_full_steps(int count);
  backend::LossTotals take(const Totals& totals);

  Worker& worker_;
  Device& device_;
  const Dataset& dataset_;
  const Schedule& schedule_;
  int most_rows_;
  Network network_;
  Buffer<backend::Feature> features_;
  // What differs between steps is on the device, where the cursor picks it. So every full step is the same work.
  Buffer<std::int32_t> cursor_;
  Buffer<std::int32_t> order_;
  Buffer<backend::Rates> rates_;
  Totals training_totals_;
  Totals held_out_totals_;
  DeviceRows training_;  // last, so that they get what memory is left
  DeviceRows held_out_;
  std::int64_t step_ = 0;
  std::int64_t prepared_epoch_ = -1;
  bool warm_ = false;
  bool recorded_ = false;
};

}  // namespace muster::train
