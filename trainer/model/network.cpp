#include "trainer/model/network.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "arithmetic.hpp"
#include "base/seeded.hpp"
#include "worker/backend_instance.hpp"

namespace muster::train {
namespace {

using backend::Table;

// The fastest GPU products need their operands at multiples of 256 bytes, which 128 values are in every precision.
// The padding never gets a gradient, so it stays zero.
std::size_t aligned(std::size_t count) {
  constexpr std::size_t alignment = 128;
  return (count + alignment - 1) / alignment * alignment;
}

std::size_t weight_count(int inputs, int outputs) { return static_cast<std::size_t>(inputs) * outputs; }

std::size_t default_bucket_size(const Device& device) {
  constexpr std::size_t gpu_bucket_size = std::size_t{1} << 17U;
  // A CPU has no idle core on which to exchange during the backward pass, so more buckets would only add latency.
  if (device.kind() == "cpu") return std::numeric_limits<std::size_t>::max();
  return gpu_bucket_size;
}

}  // namespace

std::size_t parameter_count(const std::vector<int>& widths) {
  std::size_t count = 0;
  for (std::size_t at = 1; at < widths.size(); ++at) count += weight_count(widths[at - 1], widths[at]) + widths[at];
  return count;
}

TrainingState initial_state(const std::vector<int>& widths, std::uint64_t seed) {
  TrainingState state;
  Seeded random({seed, Seeded::weights});
  for (std::size_t at = 1; at < widths.size(); ++at) {
    const int inputs = widths[at - 1];
    const int outputs = widths[at];
    // This is Glorot's uniform initialisation, with biases of zero.
    const float bound = std::sqrt(6.0F / static_cast<float>(inputs + outputs));
    const auto draw_weight = [&] { return bound * random.symmetric(); };
    std::generate_n(std::back_inserter(state.parameters), weight_count(inputs, outputs), draw_weight);
    state.parameters.insert(state.parameters.end(), outputs, 0.0F);
  }
  state.mean.resize(state.parameters.size());
  state.variance.resize(state.parameters.size());
  return state;
}

Network::Network(Device& device, Architecture architecture, int most_rows, int rank, int world_size)
    : device_(device),
      architecture_(std::move(architecture)),
      rank_(rank),
      world_size_(world_size),
      value_bytes_(backend::value_bytes(architecture_.precision)) {
  device.backend().call(&Table::use_precision, architecture_.precision);
  std::size_t bucket_size = architecture_.bucket_size;
  if (bucket_size == 0) bucket_size = default_bucket_size(device);
  const std::size_t size = lay_out(bucket_size);
  parameters_ = device.allocate<float>(size);
  gradients_ = device.allocate<float>(size);
  mean_ = device.allocate<float>(size / world_size_);
  variance_ = device.allocate<float>(size / world_size_);
  if (value_bytes_ != sizeof(float)) rounded_ = device.allocate<std::byte>(size * value_bytes_);
  const std::vector<int>& widths = architecture_.widths;
  for (std::size_t at = 0; at < widths.size(); ++at) {
    activations_.push_back(device.allocate<std::byte>(value_bytes_ * most_rows * widths[at]));
    const bool is_hidden = at > 0 && at + 1 < widths.size();
    if (is_hidden) deltas_.push_back(device.allocate<std::byte>(activations_.back().size()));
  }
  labels_ = device.allocate<float>(most_rows);
}

// Fills in layers_ and buckets_, and returns the size of the flat buffers.
std::size_t Network::lay_out(std::size_t bucket_size) {
  const std::vector<int>& widths = architecture_.widths;
  std::size_t size = 0;
  Bucket bucket{};
  for (std::size_t at = 1; at < widths.size(); ++at) {
    Layer layer{.inputs = widths[at - 1], .outputs = widths[at], .weights = size};
    layer.bias = layer.weights + aligned(weight_count(layer.inputs, layer.outputs));
    size = layer.bias + aligned(layer.outputs);
    layers_.push_back(layer);

    const std::size_t in_bucket = size - bucket.offset;
    const bool is_last_layer = at + 1 == widths.size();
    if (in_bucket < bucket_size && !is_last_layer) continue;
    bucket.shard = aligned((in_bucket + world_size_ - 1) / world_size_);
    size = bucket.offset + bucket.shard * world_size_;
    buckets_.push_back(bucket);
    bucket = {.first_layer = layers_.size(), .offset = size};
  }
  return size;
}

// The parameters that the layers compute with: the rounded copy if there is one, and otherwise the floats themselves.
std::byte* Network::working_parameters(std::size_t offset) const {
  std::byte* first = has_rounded_copy() ? rounded_.data() : reinterpret_cast<std::byte*>(parameters_.data());
  return first + offset * value_bytes_;
}

void Network::forward(backend::Batch batch) {
  batch.width = layers_.front().inputs;
  batch.inputs = activations_.front().data();
  batch.labels = labels_.data();
  device_.backend().call(&Table::load_batch, batch);
  for (std::size_t at = 0; at < layers_.size(); ++at) {
    const Layer& layer = layers_[at];
    const backend::DenseShape shape{batch.rows, layer.inputs, layer.outputs};
    const bool has_relu = at + 1 < layers_.size();
    device_.backend().call(&Table::dense_forward, shape, activations_[at].data(), working_parameters(layer.weights),
                           working_parameters(layer.bias), activations_[at + 1].data(), has_relu);
  }
}

std::vector<float> Network::outputs(int rows) {
  return device_.download(reinterpret_cast<float*>(activations_.back().data()),
                          std::size_t{1} * rows * layers_.back().outputs);
}

void Network::score(int rows, float scale, backend::LossTotals* totals) {
  device_.backend().call(&Table::loss, architecture_.loss, activations_.back().data(), labels_.data(), rows,
                         layers_.back().outputs, scale, totals);
}

void Network::backward(int rows, const backend::Update* optimizer) {
  const std::byte* delta = activations_.back().data();  // score() has replaced the outputs by their gradient.
  auto bucket = buckets_.rbegin();
  for (std::size_t remaining = layers_.size(); remaining > 0; --remaining) {
    const std::size_t at = remaining - 1;
    const Layer& layer = layers_[at];
    std::byte* earlier_delta = at == 0 ? nullptr : deltas_[at - 1].data();
    device_.backend().call(&Table::dense_backward, backend::DenseShape{rows, layer.inputs, layer.outputs},
                           activations_[at].data(), working_parameters(layer.weights), delta,
                           gradients_.data() + layer.weights, gradients_.data() + layer.bias, earlier_delta);
    delta = earlier_delta;
    if (optimizer != nullptr && at == bucket->first_layer) {
      exchange(*bucket, *optimizer);
      ++bucket;
    }
  }
}

void Network::exchange(const Bucket& bucket, backend::Update update) {
  update.parameters = parameters_.data() + bucket.offset;
  update.mean = mean_.data() + bucket.offset / world_size_;
  update.variance = variance_.data() + bucket.offset / world_size_;
  update.rounded = has_rounded_copy() ? working_parameters(bucket.offset) : nullptr;
  update.count = bucket.shard;
  device_.backend().call(&Table::exchange, update, gradients_.data() + bucket.offset);
}

std::vector<float> Network::summed_gradient() {
  device_.all_reduce(gradients_.data(), gradients_.size());
  return download(gradients_);
}

void Network::load_parameters(const std::vector<float>& parameters) {
  broadcast(parameters, parameters_);
  if (has_rounded_copy())
    device_.backend().call(&Table::round, parameters_.data(), rounded_.data(), parameters_.size());
}

void Network::load(const TrainingState& state) {
  load_parameters(state.parameters);
  scatter(state.mean, mean_);
  scatter(state.variance, variance_);
}

std::vector<float> Network::parameters() {
  // A step then gathers only the rounded copy, so the floats of the other ranks' shards are out of date.
  if (has_rounded_copy()) {
    for (const Bucket& bucket : buckets_) device_.all_gather(parameters_.data() + bucket.offset, bucket.shard);
  }
  return download(parameters_);
}

TrainingState Network::state(std::int64_t step) {
  TrainingState current{.step = step};
  current.parameters = parameters();
  current.mean = gather(mean_);
  current.variance = gather(variance_);
  return current;
}

// Returns a flat buffer's values without the padding, as TrainingState holds them.
std::vector<float> Network::download(const Buffer<float>& flat) {
  const std::vector<float> padded = device_.download(flat.data(), flat.size());
  std::vector<float> values;
  for (const Layer& layer : layers_) {
    std::copy_n(&padded[layer.weights], weight_count(layer.inputs, layer.outputs), std::back_inserter(values));
    std::copy_n(&padded[layer.bias], layer.outputs, std::back_inserter(values));
  }
  return values;
}

// Pads rank 0's values, and puts them into the flat buffer of every rank.
void Network::broadcast(const std::vector<float>& values, const Buffer<float>& flat) {
  std::vector<float> padded(flat.size());
  if (rank_ == 0) {
    const float* next = values.data();
    for (const Layer& layer : layers_) {
      const std::size_t weights = weight_count(layer.inputs, layer.outputs);
      std::copy_n(next, weights, &padded[layer.weights]);
      std::copy_n(next + weights, layer.outputs, &padded[layer.bias]);
      next += weights + layer.outputs;
    }
  }
  device_.upload(flat.data(), padded);
  device_.broadcast(flat.data(), flat.size());
}

// Gives each rank its own shards of rank 0's values. This and gather() need room for the whole layout, and borrow the
// gradient buffer, which every step overwrites anyway.
void Network::scatter(const std::vector<float>& values, const Buffer<float>& shards) {
  broadcast(values, gradients_);
  for (const Bucket& bucket : buckets_) {
    float* whole = gradients_.data() + bucket.offset;
    const std::vector<float> own = device_.download(whole + rank_ * bucket.shard, bucket.shard);
    device_.upload(shards.data() + bucket.offset / world_size_, own);
  }
}

std::vector<float> Network::gather(const Buffer<float>& shards) {
  for (const Bucket& bucket : buckets_) {
    float* whole = gradients_.data() + bucket.offset;
    const std::vector<float> own = device_.download(shards.data() + bucket.offset / world_size_, bucket.shard);
    device_.upload(whole + rank_ * bucket.shard, own);
    device_.all_gather(whole, bucket.shard);
  }
  return download(gradients_);
}

}  // namespace muster::train
