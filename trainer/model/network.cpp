#include "trainer/model/network.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "arithmetic.hpp"
#include "base/seeded.hpp"
#include "worker/backend_instance.hpp"

namespace muster::train {
namespace {

using backend::Table;

// 256 bytes in any precision, which the fastest GPU products need. The padding has no gradient, and so stays zero.
std::size_t aligned(std::size_t count) {
  constexpr std::size_t alignment = 128;
  return (count + alignment - 1) / alignment * alignment;
}

}  // namespace

std::size_t parameter_count(const std::vector<int>& widths) {
  std::size_t count = 0;
  for (std::size_t at = 1; at < widths.size(); ++at) count += (std::size_t{1} + widths[at - 1]) * widths[at];
  return count;
}

TrainingState initial_state(const std::vector<int>& widths, std::uint64_t seed) {
  TrainingState state;
  Seeded random({seed, Seeded::weights});
  for (std::size_t at = 1; at < widths.size(); ++at) {
    const float bound = std::sqrt(6.0F / static_cast<float>(widths[at - 1] + widths[at]));  // Glorot's
    std::generate_n(std::back_inserter(state.parameters), std::size_t{1} * widths[at - 1] * widths[at],
                    [&] { return bound * random.symmetric(); });
    state.parameters.insert(state.parameters.end(), widths[at], 0.0F);
  }
  state.mean = state.variance = std::vector<float>(state.parameters.size());
  return state;
}

Network::Network(Device& device, Architecture architecture, int most_rows, int rank, int world_size)
    : device_(device),
      architecture_(std::move(architecture)),
      rank_(rank),
      world_size_(world_size),
      value_bytes_(backend::value_bytes(architecture_.precision)) {
  device.backend().call(&Table::use_precision, architecture_.precision);
  // A CPU has no idle core to overlap on, so more buckets would only add latency.
  const std::size_t of_device =
      device.kind() == "cpu" ? std::numeric_limits<std::size_t>::max() : std::size_t{1} << 17U;
  const std::size_t size = lay_out(architecture_.bucket_size == 0 ? of_device : architecture_.bucket_size);
  for (auto* flat : {&parameters_, &gradients_}) *flat = device.allocate<float>(size);
  for (auto* own : {&mean_, &variance_}) *own = device.allocate<float>(size / world_size_);
  if (value_bytes_ != sizeof(float)) rounded_ = device.allocate<std::byte>(size * value_bytes_);
  const std::vector<int>& widths = architecture_.widths;
  for (std::size_t at = 0; at < widths.size(); ++at) {
    activations_.push_back(device.allocate<std::byte>(value_bytes_ * most_rows * widths[at]));
    if (at > 0 && at + 1 < widths.size()) deltas_.push_back(device.allocate<std::byte>(activations_.back().size()));
  }
  labels_ = device.allocate<float>(most_rows);
}

// Returns the flat buffers' size.
std::size_t Network::lay_out(std::size_t bucket_size) {
  const std::vector<int>& widths = architecture_.widths;
  std::size_t size = 0;
  Bucket bucket{};
  for (std::size_t at = 1; at < widths.size(); ++at) {
    const std::size_t bias = size + aligned(std::size_t{1} * widths[at - 1] * widths[at]);
    layers_.push_back({widths[at - 1], widths[at], size, bias});
    size = bias + aligned(widths[at]);
    if (size - bucket.offset < bucket_size && at + 1 < widths.size()) continue;
    bucket.shard = aligned((size - bucket.offset + world_size_ - 1) / world_size_);
    size = bucket.offset + bucket.shard * world_size_;
    buckets_.push_back(std::exchange(bucket, {at, size, 0}));
  }
  return size;
}

std::byte* Network::working_parameters(std::size_t offset) const {
  return (rounded_.size() > 0 ? rounded_.data() : reinterpret_cast<std::byte*>(parameters_.data())) +
         offset * value_bytes_;
}

void Network::forward(backend::Batch batch) {
  batch.width = layers_.front().inputs;
  batch.inputs = activations_.front().data();
  batch.labels = labels_.data();
  device_.backend().call(&Table::load_batch, batch);
  for (std::size_t at = 0; at < layers_.size(); ++at) {
    const Layer& layer = layers_[at];
    device_.backend().call(&Table::dense_forward, backend::DenseShape{batch.rows, layer.inputs, layer.outputs},
                           activations_[at].data(), working_parameters(layer.weights), working_parameters(layer.bias),
                           activations_[at + 1].data(), at + 1 < layers_.size());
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
  const std::byte* delta = activations_.back().data();
  auto bucket = buckets_.rbegin();
  for (std::size_t at = layers_.size(); at-- > 0;) {
    const Layer& layer = layers_[at];
    std::byte* earlier_delta = at == 0 ? nullptr : deltas_[at - 1].data();
    device_.backend().call(&Table::dense_backward, backend::DenseShape{rows, layer.inputs, layer.outputs},
                           activations_[at].data(), working_parameters(layer.weights), delta,
                           gradients_.data() + layer.weights, gradients_.data() + layer.bias, earlier_delta);
    delta = earlier_delta;
    if (optimizer != nullptr && at == bucket->first_layer) exchange(*bucket++, *optimizer);
  }
}

void Network::exchange(const Bucket& bucket, backend::Update update) {
  update.parameters = parameters_.data() + bucket.offset;
  update.mean = mean_.data() + bucket.offset / world_size_;
  update.variance = variance_.data() + bucket.offset / world_size_;
  update.rounded = rounded_.size() > 0 ? working_parameters(bucket.offset) : nullptr;
  update.count = bucket.shard;
  device_.backend().call(&Table::exchange, update, gradients_.data() + bucket.offset);
}

std::vector<float> Network::summed_gradient() {
  device_.all_reduce(gradients_.data(), gradients_.size());
  return download(gradients_);
}

void Network::load_parameters(const std::vector<float>& parameters) {
  broadcast(parameters, parameters_);
  if (rounded_.size() > 0)
    device_.backend().call(&Table::round, parameters_.data(), rounded_.data(), parameters_.size());
}

// Like gather(), this borrows the gradient buffer, which every step overwrites.
void Network::load(const TrainingState& state) {
  load_parameters(state.parameters);
  for (const auto& [values, shards] : {std::pair(&state.mean, &mean_), std::pair(&state.variance, &variance_)}) {
    broadcast(*values, gradients_);
    for (const auto& [first_layer, offset, shard] : buckets_)
      device_.upload(shards->data() + offset / world_size_,
                     device_.download(gradients_.data() + offset + rank_ * shard, shard));
  }
}

std::vector<float> Network::parameters() {
  for (const Bucket& bucket : buckets_) {
    if (rounded_.size() > 0) device_.all_gather(parameters_.data() + bucket.offset, bucket.shard);
  }
  return download(parameters_);
}

TrainingState Network::state(std::int64_t step) { return {step, parameters(), gather(mean_), gather(variance_)}; }

// From the flat layout to TrainingState's.
std::vector<float> Network::download(const Buffer<float>& flat) {
  const std::vector<float> padded = device_.download(flat.data(), flat.size());
  std::vector<float> values;
  for (const Layer& layer : layers_) {
    std::copy_n(&padded[layer.weights], std::size_t{1} * layer.inputs * layer.outputs, std::back_inserter(values));
    std::copy_n(&padded[layer.bias], layer.outputs, std::back_inserter(values));
  }
  return values;
}

// And back.
void Network::broadcast(const std::vector<float>& values, const Buffer<float>& flat) {
  std::vector<float> padded(flat.size());
  const float* next = values.data();
  for (const Layer& layer : layers_) {
    if (rank_ > 0) break;
    const std::size_t weights = std::size_t{1} * layer.inputs * layer.outputs;
    std::copy_n(next, weights, &padded[layer.weights]);
    std::copy_n(next + weights, layer.outputs, &padded[layer.bias]);
    next += weights + layer.outputs;
  }
  device_.upload(flat.data(), padded);
  device_.broadcast(flat.data(), flat.size());
}

std::vector<float> Network::gather(const Buffer<float>& shards) {
  for (const auto& [first_layer, offset, shard] : buckets_) {
    device_.upload(gradients_.data() + offset + rank_ * shard,
                   device_.download(shards.data() + offset / world_size_, shard));
    device_.all_gather(gradients_.data() + offset, shard);
  }
  return download(gradients_);
}

}  // namespace muster::train
