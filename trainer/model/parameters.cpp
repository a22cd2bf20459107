#include "trainer/model/parameters.hpp"

#include <algorithm>
#include <limits>

#include "arithmetic.hpp"
#include "worker/backend_instance.hpp"

namespace muster::train {
namespace {

using backend::Table;

std::size_t rounded_up(std::size_t count, std::size_t unit) { return (count + unit - 1) / unit * unit; }

// The fastest GPU products need their operands at multiples of 256 bytes, which 128 values are in every precision.
// The padding never gets a gradient, so it stays zero.
std::size_t aligned(std::size_t count) { return rounded_up(count, 128); }

// A CPU has no idle core on which to exchange during the backward pass, so more buckets would only add latency. The
// same holds on a GPU for a network so small that a collective's time is mostly latency.
std::size_t default_bucket_size(const Device& device, std::size_t parameters) {
  constexpr std::size_t fewest_for_buckets = 4'000'000;
  constexpr std::size_t gpu_bucket_size = 1'000'000;
  if (device.kind() == "cpu" || parameters < fewest_for_buckets) return std::numeric_limits<std::size_t>::max();
  return gpu_bucket_size;
}

}  // namespace

TrainingState initial_state(const Layers& layers, std::uint64_t seed) {
  TrainingState state{.parameters = initial_parameters(layers, seed)};
  state.mean.resize(state.parameters.size());
  state.variance.resize(state.parameters.size());
  return state;
}

std::size_t value_bytes(const Device& device, backend::Precision precision) {
  return device.kind() == "cpu" ? sizeof(float) : backend::value_bytes(precision);
}

int padded_width(const Device& device, int width) {
  return device.kind() == "cpu" ? width : static_cast<int>(rounded_up(width, 8));
}

Parameters::Parameters(Device& device, const Architecture& architecture, int rank, int world_size)
    : device_(device), rank_(rank), world_size_(world_size), value_bytes_(value_bytes(device, architecture.precision)) {
  backend_of(device).call(&Table::use_precision, architecture.precision);
  std::size_t bucket_size = architecture.bucket_size;
  if (bucket_size == 0) bucket_size = default_bucket_size(device, parameter_count(architecture.layers));
  const std::size_t size = lay_out(architecture.layers, bucket_size);
  const auto allocator = world_size > 1 ? &Table::allocate_exchanged : &Table::allocate;
  values_ = {backend_of(device).allocate(allocator, size * sizeof(float)), size};
  gradients_ = {backend_of(device).allocate(allocator, size * sizeof(float)), size};
  mean_ = device.allocate<float>(size / world_size_);
  variance_ = device.allocate<float>(size / world_size_);
  if (value_bytes_ != sizeof(float)) rounded_ = device.allocate<std::byte>(size * value_bytes_);
}

// Returns the offset after them.
std::size_t Parameters::place_tensors(const Layer& layer, std::size_t offset) {
  first_tensors_.push_back(tensors_.size());
  for (const TensorShape& shape : tensors_of(layer)) {
    const bool is_weight = std::holds_alternative<DenseLayer>(layer) && tensors_.size() == first_tensors_.back();
    const std::size_t rows = is_weight ? padded_width(device_, static_cast<int>(shape.rows)) : shape.rows;
    const std::size_t pitch = padded_width(device_, static_cast<int>(shape.columns));
    tensors_.push_back({shape, offset, pitch});
    offset += aligned(rows * pitch);
  }
  return offset;
}

// Fills in the tensors and the buckets, and returns the size of the flat buffers.
std::size_t Parameters::lay_out(const Layers& layers, std::size_t bucket_size) {
  std::size_t size = 0;
  std::size_t remaining = parameter_count(layers);
  Bucket bucket{};
  for (std::size_t at = 0; at < layers.size(); ++at) {
    size = place_tensors(layers[at], size);
    for (const TensorShape& shape : tensors_of(layers[at])) remaining -= shape.size();
    const std::size_t in_bucket = size - bucket.offset;
    // A small remainder is not worth collectives of its own, and joins this bucket.
    const bool is_full = in_bucket >= bucket_size && remaining >= bucket_size;
    if (!is_full && at + 1 < layers.size()) continue;
    bucket.shard = aligned((in_bucket + world_size_ - 1) / world_size_);
    size = bucket.offset + bucket.shard * world_size_;
    buckets_.push_back(bucket);
    bucket = {.first_layer = at + 1, .offset = size};
  }
  return size;
}

// The rounded copy if there is one, and otherwise the floats themselves.
std::byte* Parameters::working_values(std::size_t offset) const {
  std::byte* first = has_rounded_copy() ? rounded_.data() : reinterpret_cast<std::byte*>(values_.data());
  return first + offset * value_bytes_;
}

const void* Parameters::values(std::size_t layer, std::size_t tensor) const {
  return working_values(tensors_[first_tensors_[layer] + tensor].offset);
}

float* Parameters::gradients(std::size_t layer, std::size_t tensor) const {
  return gradients_.data() + tensors_[first_tensors_[layer] + tensor].offset;
}

void Parameters::update_from(std::size_t layer, backend::Update update) {
  const auto bucket = std::ranges::find(buckets_, layer, &Bucket::first_layer);
  if (bucket == buckets_.end()) return;
  update.parameters = values_.data() + bucket->offset;
  update.mean = mean_.data() + bucket->offset / world_size_;
  update.variance = variance_.data() + bucket->offset / world_size_;
  update.rounded = has_rounded_copy() ? working_values(bucket->offset) : nullptr;
  update.count = bucket->shard;
  backend_of(device_).call(&Table::exchange, update, gradients_.data() + bucket->offset);
}

std::vector<float> Parameters::summed_gradient() {
  device_.all_reduce(gradients_.data(), gradients_.size());
  return without_padding(gradients_);
}

void Parameters::load(const std::vector<float>& parameters) {
  broadcast(parameters, values_);
  if (has_rounded_copy()) backend_of(device_).call(&Table::round, values_.data(), rounded_.data(), values_.size());
}

void Parameters::load_state(const TrainingState& state) {
  load(state.parameters);
  scatter(state.mean, mean_);
  scatter(state.variance, variance_);
}

std::vector<float> Parameters::download() {
  // A step then gathers only the rounded copy, so the floats of the other ranks' shards are out of date.
  if (has_rounded_copy()) {
    for (const Bucket& bucket : buckets_) device_.all_gather(values_.data() + bucket.offset, bucket.shard);
  }
  return without_padding(values_);
}

TrainingState Parameters::state(std::int64_t step) {
  TrainingState current{.step = step};
  current.parameters = download();
  current.mean = gather(mean_);
  current.variance = gather(variance_);
  return current;
}

// Returns a flat buffer's values as TrainingState holds them.
std::vector<float> Parameters::without_padding(const Buffer<float>& flat) {
  const std::vector<float> padded = device_.download(flat.data(), flat.size());
  std::vector<float> values;
  for (const PlacedTensor& tensor : tensors_) {
    for (std::size_t row = 0; row < tensor.shape.rows; ++row) {
      const float* first = &padded[tensor.offset + row * tensor.pitch];
      values.insert(values.end(), first, first + tensor.shape.columns);
    }
  }
  return values;
}

// Pads rank 0's values, and puts them into the flat buffer of every rank.
void Parameters::broadcast(const std::vector<float>& values, const Buffer<float>& flat) {
  std::vector<float> padded(flat.size());
  if (rank_ == 0) {
    const float* next = values.data();
    for (const PlacedTensor& tensor : tensors_) {
      for (std::size_t row = 0; row < tensor.shape.rows; ++row) {
        std::copy_n(next, tensor.shape.columns, &padded[tensor.offset + row * tensor.pitch]);
        next += tensor.shape.columns;
      }
    }
  }
  device_.upload(flat.data(), padded);
  device_.broadcast(flat.data(), flat.size());
}

// Gives each rank its own shards of rank 0's values. This and gather() need room for the whole layout, and borrow the
// gradient buffer, which every step overwrites anyway.
void Parameters::scatter(const std::vector<float>& values, const Buffer<float>& shards) {
  broadcast(values, gradients_);
  for (const Bucket& bucket : buckets_) {
    float* whole = gradients_.data() + bucket.offset;
    const std::vector<float> own = device_.download(whole + rank_ * bucket.shard, bucket.shard);
    device_.upload(shards.data() + bucket.offset / world_size_, own);
  }
}

std::vector<float> Parameters::gather(const Buffer<float>& shards) {
  for (const Bucket& bucket : buckets_) {
    float* whole = gradients_.data() + bucket.offset;
    const std::vector<float> own = device_.download(shards.data() + bucket.offset / world_size_, bucket.shard);
    device_.upload(whole + rank_ * bucket.shard, own);
    device_.all_gather(whole, bucket.shard);
  }
  return without_padding(gradients_);
}

}  // namespace muster::train
