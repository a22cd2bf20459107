#include "train/network.hpp"

#include <algorithm>
#include <cmath>

#include "base/seeded.hpp"

namespace muster::train {
namespace {

// 256 bytes, which the fastest GPU products need. The padding has no gradient, and so stays zero.
std::size_t aligned(std::size_t count) {
  constexpr std::size_t alignment = 64;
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

Network::Network(Device& device, const std::vector<int>& widths, int most_rows, int rank, int world_size)
    : device_(device) {
  const auto rows = static_cast<std::size_t>(most_rows);
  std::size_t size = 0;
  activations_.push_back(device.allocate<float>(rows * widths.front()));
  for (std::size_t at = 1; at < widths.size(); ++at) {
    const std::size_t bias = size + aligned(std::size_t{1} * widths[at - 1] * widths[at]);
    layers_.push_back({widths[at - 1], widths[at], size, bias});
    size = bias + aligned(widths[at]);
    activations_.push_back(device.allocate<float>(rows * widths[at]));
    if (at + 1 < widths.size()) deltas_.push_back(device.allocate<float>(rows * widths[at]));
  }
  shard_ = aligned((size + world_size - 1) / world_size);
  own_offset_ = shard_ * rank;
  for (auto* flat : {&parameters_, &gradients_}) *flat = device.allocate<float>(shard_ * world_size);
  for (auto* own : {&own_gradients_, &mean_, &variance_}) *own = device.allocate<float>(shard_);
  labels_ = device.allocate<float>(rows);
}

void Network::forward(int rows, float scale, LossTotals* totals) {
  for (std::size_t at = 0; at < layers_.size(); ++at) {
    const Layer& layer = layers_[at];
    device_.dense_forward({rows, layer.inputs, layer.outputs}, activations_[at].data(),
                          parameters_.data() + layer.weights, parameters_.data() + layer.bias,
                          activations_[at + 1].data(), at + 1 < layers_.size());
  }
  device_.cross_entropy(activations_.back().data(), labels(), rows, layers_.back().outputs, scale, totals);
}

void Network::evaluate(int rows, LossTotals* totals) { forward(rows, 0, totals); }

void Network::backpropagate(int rows, float scale, LossTotals* totals) {
  forward(rows, scale, totals);
  const float* delta = activations_.back().data();
  for (std::size_t at = layers_.size(); at-- > 0;) {
    const Layer& layer = layers_[at];
    float* earlier_delta = at == 0 ? nullptr : deltas_[at - 1].data();
    device_.dense_backward({rows, layer.inputs, layer.outputs}, activations_[at].data(),
                           parameters_.data() + layer.weights, delta, gradients_.data() + layer.weights,
                           gradients_.data() + layer.bias, earlier_delta);
    delta = earlier_delta;
  }
}

void Network::update(const AdamW& settings) {
  device_.reduce_scatter(gradients_.data(), own_gradients_.data(), shard_);
  device_.adamw(settings, ++step_, parameters_.data() + own_offset_, own_gradients_.data(), mean_.data(),
                variance_.data(), shard_);
  device_.all_gather(parameters_.data(), shard_);
}

void Network::load(const TrainingState& state) {
  const auto load_shard = [this](const Buffer<float>& shard, const std::vector<float>& values) {
    const std::vector<float> flat = broadcast(values);
    device_.upload(shard.data(), std::vector(flat.data() + own_offset_, flat.data() + own_offset_ + shard_));
  };
  step_ = state.step;
  device_.upload(parameters_.data(), broadcast(state.parameters));
  load_shard(mean_, state.mean);
  load_shard(variance_, state.variance);
}

TrainingState Network::state() { return {step_, parameters(), gather(mean_), gather(variance_)}; }

std::vector<float> Network::parameters() { return download(parameters_); }

std::vector<float> Network::summed_gradient() {
  device_.reduce_scatter(gradients_.data(), own_gradients_.data(), shard_);
  return gather(own_gradients_);
}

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

// Rank 0's values in the flat layout. Like gather(), it borrows the gradient buffer, which every step overwrites.
std::vector<float> Network::broadcast(const std::vector<float>& values) {
  std::vector<float> padded(gradients_.size());
  const float* next = values.data();
  for (const Layer& layer : layers_) {
    if (own_offset_ > 0) break;
    const std::size_t weights = std::size_t{1} * layer.inputs * layer.outputs;
    std::copy_n(next, weights, &padded[layer.weights]);
    std::copy_n(next + weights, layer.outputs, &padded[layer.bias]);
    next += weights + layer.outputs;
  }
  device_.upload(gradients_.data(), padded);
  device_.broadcast(gradients_.data(), gradients_.size());
  return device_.download(gradients_.data(), gradients_.size());
}

std::vector<float> Network::gather(const Buffer<float>& shard) {
  device_.upload(gradients_.data() + own_offset_, device_.download(shard.data(), shard_));
  device_.all_gather(gradients_.data(), shard_);
  return download(gradients_);
}

}  // namespace muster::train
