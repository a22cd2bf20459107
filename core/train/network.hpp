#pragma once

#include "muster/device.hpp"

namespace muster::train {

/// All that training changes, in a form that depends on neither the device nor the world size. Each list holds, layer
/// by layer, the weights (outputs x inputs) and then the biases.
struct TrainingState {
  std::int64_t step = 0;
  std::vector<float> parameters;
  std::vector<float> mean;  // AdamW's moments
  std::vector<float> variance;
};

/// `widths` runs from the inputs to the classes.
std::size_t parameter_count(const std::vector<int>& widths);
TrainingState initial_state(const std::vector<int>& widths, std::uint64_t seed);

/// Dense layers with ReLU between them, trained on all ranks at once.
///
/// Parameters and gradients are one flat buffer each, cut into a shard for each rank. A rank sums, updates and keeps
/// the moments of its own shard only, which moves as many bytes as an all-reduce and divides the optimizer's work.
class Network {
 public:
  Network(Device& device, const std::vector<int>& widths, int most_rows, int rank, int world_size);

  /// Where a batch goes: up to `most_rows` of features, and their class numbers.
  [[nodiscard]] float* inputs() const { return activations_.front().data(); }
  [[nodiscard]] float* labels() const { return labels_.data(); }

  /// Adds the batch's loss and hits to `totals`.
  void evaluate(int rows, LossTotals* totals);
  /// Likewise, and finds this rank's gradient of `scale` times the summed loss.
  void backpropagate(int rows, float scale, LossTotals* totals);

  // Every rank must call these together.
  void update(const AdamW& settings);
  /// Takes rank 0's. The other ranks' `state` needs only the right step.
  void load(const TrainingState& state);
  [[nodiscard]] TrainingState state();
  [[nodiscard]] std::vector<float> parameters();
  /// The last gradient, summed over the ranks. Like state(), it uses the gradient up: update() must not follow.
  [[nodiscard]] std::vector<float> summed_gradient();

  [[nodiscard]] std::int64_t step() const { return step_; }

 private:
  struct Layer {
    int inputs;
    int outputs;
    std::size_t weights;  // offsets into the flat buffers
    std::size_t bias;
  };

  void forward(int rows, float scale, LossTotals* totals);
  [[nodiscard]] std::vector<float> download(const Buffer<float>& flat);
  [[nodiscard]] std::vector<float> broadcast(const std::vector<float>& values);
  [[nodiscard]] std::vector<float> gather(const Buffer<float>& shard);

  Device& device_;
  std::vector<Layer> layers_;
  std::size_t shard_ = 0;
  std::size_t own_offset_ = 0;
  std::int64_t step_ = 0;
  Buffer<float> parameters_;
  Buffer<float> gradients_;
  Buffer<float> own_gradients_;
  Buffer<float> mean_;
  Buffer<float> variance_;
  std::vector<Buffer<float>> activations_;  // the inputs, then each layer's outputs
  std::vector<Buffer<float>> deltas_;       // the gradients of the hidden layers' outputs
  Buffer<float> labels_;
};

}  // namespace muster::train
