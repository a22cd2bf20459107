#pragma once

#include "backend.hpp"
#include "muster/device.hpp"

namespace muster::train {

/// All that a step changes, in a form that depends on neither the device nor the world size. Each list holds, layer
/// by layer, the weights (outputs x inputs) and then the biases.
struct TrainingState {
  std::int64_t step = 0;
  std::vector<float> parameters;
  std::vector<float> mean;  // AdamW's moments; SGD keeps its velocity in the first
  std::vector<float> variance;
};

/// `widths` runs from the inputs to the outputs.
std::size_t parameter_count(const std::vector<int>& widths);
TrainingState initial_state(const std::vector<int>& widths, std::uint64_t seed);

struct Architecture {
  std::vector<int> widths;
  backend::Loss loss = backend::Loss::cross_entropy;
  backend::Precision precision = backend::Precision::fp32;
  /// The fewest parameters worth an exchange of their own. 0 leaves it to the device.
  std::size_t bucket_size = 0;
};

/// Dense layers with ReLU between them, trained on all ranks at once.
///
/// Parameters and gradients are one flat buffer each, cut into buckets of whole layers, and each bucket into a shard
/// for each rank. A rank sums, updates and keeps the moments of its own shards only, which moves as many bytes as an
/// all-reduce and divides the optimizer's work. A GPU exchanges one bucket while it finds the next one's gradient.
class Network {
 public:
  Network(Device& device, Architecture architecture, int most_rows, int rank = 0, int world_size = 1);

  /// Runs the batch through the layers. The batch's destination is filled in here.
  void forward(backend::Batch batch);
  /// Only in 32-bit precisions.
  [[nodiscard]] std::vector<float> outputs(int rows);
  /// Adds the batch's loss and hits to `totals`, and prepares the gradient of `scale` times the summed loss.
  void score(int rows, float scale, backend::LossTotals* totals);

  // Every rank must call these together.
  /// Finds this rank's gradient. With an `optimizer`, whose buffers are filled in here, the ranks also take a step.
  void backward(int rows, const backend::Update* optimizer);
  /// The gradient of a backward() without an optimizer, summed over the ranks.
  [[nodiscard]] std::vector<float> summed_gradient();
  /// These two take rank 0's values.
  void load_parameters(const std::vector<float>& parameters);
  void load(const TrainingState& state);
  [[nodiscard]] std::vector<float> parameters();
  [[nodiscard]] TrainingState state(std::int64_t step);

 private:
  struct Layer {
    int inputs;
    int outputs;
    std::size_t weights;  // offsets into the flat buffers
    std::size_t bias;
  };
  struct Bucket {
    std::size_t first_layer;
    std::size_t offset;
    std::size_t shard;
  };
  using Bytes = Buffer<std::byte>;  // of values in the device's precision

  std::size_t lay_out(std::size_t bucket_size);
  [[nodiscard]] std::byte* working_parameters(std::size_t offset) const;
  void exchange(const Bucket& bucket, backend::Update update);
  [[nodiscard]] std::vector<float> download(const Buffer<float>& flat);
  void broadcast(const std::vector<float>& values, const Buffer<float>& flat);
  [[nodiscard]] std::vector<float> gather(const Buffer<float>& shards);

  Device& device_;
  Architecture architecture_;
  std::size_t rank_;
  std::size_t world_size_;
  std::size_t value_bytes_;
  std::vector<Layer> layers_;
  std::vector<Bucket> buckets_;
  Buffer<float> parameters_;  // with a rounded copy, only this rank's shards are current
  Bytes rounded_;             // empty unless the device computes in 16 bits
  Buffer<float> gradients_;
  Buffer<float> mean_;
  Buffer<float> variance_;
  std::vector<Bytes> activations_;  // the inputs, then each layer's outputs
  std::vector<Bytes> deltas_;       // the gradients of the hidden layers' outputs
  Buffer<float> labels_;
};

}  // namespace muster::train
