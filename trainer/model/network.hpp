#pragma once

#include "backend.hpp"
#include "muster/device.hpp"

namespace muster::train {

/// All that a step changes, in a form that depends on neither the device nor the world size. Each list holds, layer
/// by layer, the weights (outputs x inputs) and then the biases.
struct TrainingState {
  std::int64_t step = 0;
  std::vector<float> parameters;
  std::vector<float> mean;  // This and the next are AdamW's moments. SGD keeps its velocity here.
  std::vector<float> variance;
};

/// `widths` runs from the inputs to the outputs.
std::size_t parameter_count(const std::vector<int>& widths);
TrainingState initial_state(const std::vector<int>& widths, std::uint64_t seed);

struct Architecture {
  std::vector<int> widths;
  backend::Loss loss = backend::Loss::cross_entropy;
  backend::Precision precision = backend::Precision::fp32;
  /// A bucket is closed once it has this many parameters. With 0, the size is chosen to suit the device.
  std::size_t bucket_size = 0;
};

/// Dense layers with ReLU between them, trained on all ranks at once.
///
/// All weights and biases lie in one flat buffer, and their gradients in another of the same layout. The buffers are
/// cut into buckets of whole layers, and each bucket into one equal shard for each rank. As soon as the backward pass
/// has finished a bucket, the ranks exchange it:
///
///   1. Reduce-scatter: each rank gets the sum over all ranks of its own shard's gradients.
///   2. Each rank runs the optimizer on that shard alone, and so keeps only that shard's moments.
///   3. All-gather: each rank gets the other shards' new parameters.
///
/// That moves as many bytes as an all-reduce, but divides the optimizer's work and memory by the world size. A GPU
/// exchanges one bucket while it computes the gradients of the next.
///
/// Every tensor and every shard is padded to a multiple of 128 values. With widths 784-512-10, 2 ranks and a GPU's
/// bucket size, the layout is:
///
///   tensor      shape        offset    padded size    bucket
///   0.weight    512 x 784         0         401408    0, in shards of 200960
///   0.bias      512          401408            512    0
///   2.weight    10 x 512     401920           5120    1, in shards of 2688
///   2.bias      10           407040            128    1, which is padded to end at 407296
///
///   buffer                           shape                       type
///   parameters_, gradients_          407296                      float
///   rounded_                         407296, or empty            bf16
///   mean_, variance_                 407296 / 2                  float, this rank's shards back to back
///   activations_[0], [1] and [2]     rows x 784, 512 and 10      the device's precision
///   deltas_[0]                       rows x 512                  the device's precision
///   labels_                          rows                        float
class Network {
 public:
  Network(Device& device, Architecture architecture, int most_rows, int rank = 0, int world_size = 1);

  /// Runs the batch through the layers. The caller leaves its `width`, `inputs` and `labels` unset.
  void forward(backend::Batch batch);
  /// The last layer's outputs. They are read as floats, so this does not work in bf16.
  [[nodiscard]] std::vector<float> outputs(int rows);
  /// Adds the batch's loss and hits to `totals`, and prepares the gradient of `scale` times the summed loss.
  void score(int rows, float scale, backend::LossTotals* totals);

  // Every rank must call these together.
  /// Finds this rank's gradient. With an `optimizer`, whose buffers are filled in here, the ranks also take a step.
  void backward(int rows, const backend::Update* optimizer);
  /// The gradient of a backward() without an optimizer, summed over the ranks.
  [[nodiscard]] std::vector<float> summed_gradient();
  /// These two give every rank the values of rank 0. The other ranks' arguments are ignored.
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
    std::size_t offset;  // into the flat buffers
    std::size_t shard;   // the number of values in each rank's part
  };
  using Bytes = Buffer<std::byte>;  // of values in the device's precision

  std::size_t lay_out(std::size_t bucket_size);
  [[nodiscard]] bool has_rounded_copy() const { return rounded_.size() > 0; }
  [[nodiscard]] std::byte* working_parameters(std::size_t offset) const;
  void exchange(const Bucket& bucket, backend::Update update);
  [[nodiscard]] std::vector<float> download(const Buffer<float>& flat);
  void broadcast(const std::vector<float>& values, const Buffer<float>& flat);
  void scatter(const std::vector<float>& values, const Buffer<float>& shards);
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
