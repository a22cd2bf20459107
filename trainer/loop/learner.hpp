#pragma once

#include <future>

#include "muster/worker.hpp"
#include "trainer/features/dataset.hpp"
#include "trainer/loop/evaluator.hpp"
#include "trainer/loop/schedule.hpp"
#include "trainer/model/network.hpp"

namespace muster::train {

/// A network and this rank's share of the data, both on the device. Every rank must make the same calls.
///
/// A step of a small network is many short kernels, and launching them can take longer than running them. So a step is
/// recorded once, on a GPU as a CUDA graph, and then replayed. A recording cannot take new arguments, so all that
/// differs between steps is uploaded once for each epoch: the order of the rows, and each step's rates and seed. A
/// cursor on the device picks this step's part of them, and each step ends by advancing it. A first train(5) goes like
/// this:
///
///   cursor 0         The step is run as it is, so that the libraries choose their algorithms and connect.
///   cursor 1         The step is recorded, which does not run it.
///   cursor 1 to 4    The recording is replayed four times.
///
/// An epoch's short last step has another shape, so it is always run as it is. So is every step on the CPU, whose
/// backend declines to record.
class Learner {
 public:
  Learner(Worker& worker, Device& device, Dataset& dataset, const Architecture& architecture, const Schedule& schedule);

  [[nodiscard]] Parameters& parameters() { return network_.parameters(); }
  [[nodiscard]] std::int64_t step() const { return step_; }
  /// Whether the training rows stayed on the host, for want of room on the GPU.
  [[nodiscard]] bool rows_are_pinned() const { return training_.table.is_pinned; }
  void resume(const TrainingState& state);

  /// Takes that many steps, which must not pass the end of an epoch. On a GPU they may still be running on return.
  void train(int steps);
  /// The next step's gradient, summed over the ranks. No step is taken.
  std::vector<float> gradient();
  /// This rank's summed loss since the last call.
  double take_loss();
  [[nodiscard]] Evaluator& evaluator() { return evaluator_; }

 private:
  [[nodiscard]] int step_in_epoch() const { return static_cast<int>(step_ % dataset_.lanes.steps_per_epoch()); }
  void prepare_epoch();
  void enqueue_step(int rows, bool updates);
  void try_to_record_step();
  void enqueue_full_steps(int count);

  Device& device_;
  const Dataset& dataset_;
  const Schedule& schedule_;
  Network network_;
  Buffer<std::int32_t> cursor_;  // the step within the epoch, which indexes the next three
  Buffer<std::int32_t> order_;
  Buffer<backend::Rates> rates_;
  Buffer<std::uint32_t> seeds_;  // of the dropout
  Buffer<backend::LossTotals> totals_;
  // The rows are allocated last, so that they get what GPU memory is left and can stay on the host if it is too little.
  DeviceRows training_;
  Evaluator evaluator_;
  std::int64_t step_ = 0;
  std::int64_t prepared_epoch_ = -1;
  std::future<std::vector<std::int32_t>> next_order_;  // of the epoch after that one
  bool tried_to_record_ = false;
  bool recorded_ = false;
};

}  // namespace muster::train
