#pragma once

#include "muster/device.hpp"
#include "trainer/model/layers.hpp"

namespace muster::train {

/// All that a step changes, in a form that depends on neither the device nor the world size. Each list holds the
/// layers' tensors one after another.
struct TrainingState {
  std::int64_t step = 0;
  std::vector<float> parameters;
  std::vector<float> mean;  // This and the next are AdamW's moments. SGD keeps its velocity here.
  std::vector<float> variance;
};

TrainingState initial_state(const Layers& layers, std::uint64_t seed);

struct Architecture {
  Layers layers;
  backend::Loss loss = backend::Loss::cross_entropy;
  backend::Precision precision = backend::Precision::fp32;
  /// A bucket is closed once it has this many parameters. With 0, the size is chosen to suit the device.
  std::size_t bucket_size = 0;
};

/// A layer's width on a device. A GPU's fastest products need rows of whole 16 bytes, so there it is a multiple of 8.
/// The added inputs and outputs have no weights, so they stay zero and never get a gradient.
int padded_width(const Device& device, int width);

/// The size of one of the layers' values on a device.
std::size_t value_bytes(const Device& device, backend::Precision precision);

/// A network's parameters on a device, with their gradients and the optimizer's moments.
///
/// All tensors lie in one flat buffer, and their gradients in another of the same layout. The buffers are cut into
/// buckets of whole layers, and each bucket into one equal shard for each rank. As soon as the backward pass has
/// finished a bucket, the ranks exchange it:
///
///   1. Reduce-scatter: each rank gets the sum over all ranks of its own shard's gradients.
///   2. Each rank runs the optimizer on that shard alone, and so keeps only that shard's moments.
///   3. All-gather: each rank gets the other shards' new parameters.
///
/// That moves as many bytes as an all-reduce, but divides the optimizer's work and memory by the world size. A GPU
/// exchanges one bucket of a large network while it computes the gradients of the next.
///
/// Every tensor and every shard is padded to a multiple of 128 values. With widths 784-512-10 on 2 GPUs, the layout is:
///
///   tensor      shape        on the device    offset    padded size
///   0.weight    512 x 784    512 x 784             0         401408
///   0.bias      512          512              401408            512
///   2.weight    10 x 512     16 x 512         401920           8192
///   2.bias      10           16               410112            128    The bucket ends at 410368, in two shards.
class Parameters {
 public:
  Parameters(Device& device, const Architecture& architecture, int rank, int world_size);

  /// A tensor as the layers compute with it, which is in the device's precision.
  [[nodiscard]] const void* values(std::size_t layer, std::size_t tensor) const;
  [[nodiscard]] float* gradients(std::size_t layer, std::size_t tensor) const;

  // Every rank must call these together.
  /// Takes the optimizer's step for the bucket that begins with this layer, if one does. The update's buffers are
  /// filled in here.
  void update_from(std::size_t layer, backend::Update update);
  /// The gradients, summed over the ranks.
  [[nodiscard]] std::vector<float> summed_gradient();
  /// These two give every rank the values of rank 0. The other ranks' arguments are ignored.
  void load(const std::vector<float>& parameters);
  void load_state(const TrainingState& state);
  [[nodiscard]] std::vector<float> download();
  [[nodiscard]] TrainingState state(std::int64_t step);

 private:
  struct PlacedTensor {
    TensorShape shape;
    std::size_t offset;  // into the flat buffers
    std::size_t pitch;   // from one row to the next
  };
  struct Bucket {
    std::size_t first_layer;
    std::size_t offset;  // into the flat buffers
    std::size_t shard;   // the number of values in each rank's part
  };

  std::size_t place_tensors(const Layer& layer, std::size_t offset);
  std::size_t lay_out(const Layers& layers, std::size_t bucket_size);
  [[nodiscard]] bool has_rounded_copy() const { return rounded_.size() > 0; }
  [[nodiscard]] std::byte* working_values(std::size_t offset) const;
  [[nodiscard]] std::vector<float> without_padding(const Buffer<float>& flat);
  void broadcast(const std::vector<float>& values, const Buffer<float>& flat);
  void scatter(const std::vector<float>& values, const Buffer<float>& shards);
  [[nodiscard]] std::vector<float> gather(const Buffer<float>& shards);

  Device& device_;
  std::size_t rank_;
  std::size_t world_size_;
  std::size_t value_bytes_;
  std::vector<PlacedTensor> tensors_;
  std::vector<std::size_t> first_tensors_;  // by layer
  std::vector<Bucket> buckets_;
  Buffer<float> values_;       // With a rounded copy, only this rank's shards are current.
  Buffer<std::byte> rounded_;  // empty unless the device computes in 16 bits
  Buffer<float> gradients_;
  Buffer<float> mean_;  // This and the next hold this rank's shards back to back.
  Buffer<float> variance_;
};

}  // namespace muster::train
