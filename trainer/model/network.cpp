#include "trainer/model/network.hpp"

#include <bit>

#include "worker/backend_instance.hpp"

namespace muster::train {
namespace {

using backend::Table;

// The numbers of a dense layer's tensors.
constexpr std::size_t weight_tensor = 0;
constexpr std::size_t bias_tensor = 1;

}  // namespace

Network::Network(Device& device, Architecture architecture, int most_rows, int rank, int world_size)
    : device_(device),
      architecture_(std::move(architecture)),
      most_rows_(most_rows),
      parameters_(device, architecture_, rank, world_size),
      labels_(device.allocate<float>(most_rows)),
      row_seeds_(device.allocate<std::uint32_t>(most_rows)) {
  for (const Layer& layer : architecture_.layers) {
    memory_.push_back(std::visit([this](const auto& kind) { return allocate(kind); }, layer));
    memory_.back().pitch = padded_width(device, outputs_of(layer));
  }
  memory_.back().gradients = memory_.back().outputs;  // The loss replaces the outputs by their gradient.
}

void Network::forward(backend::Batch batch) {
  batch.width = outputs_of(architecture_.layers.front());
  batch.pitch = memory_.front().pitch;
  batch.inputs = memory_.front().outputs.data();
  batch.labels = labels_.data();
  batch_ = batch;
  for (std::size_t at = 0; at < memory_.size(); ++at)
    std::visit([&](const auto& kind) { run_forward(kind, at); }, architecture_.layers[at]);
}

// A bf16 is the upper half of a float.
std::vector<float> Network::download_as_floats(const Bytes& values, std::size_t count) {
  if (value_bytes(device_, architecture_.precision) == sizeof(float))
    return device_.download(reinterpret_cast<const float*>(values.data()), count);
  std::vector<float> floats;
  for (const std::uint32_t bits : device_.download(reinterpret_cast<const std::uint16_t*>(values.data()), count))
    floats.push_back(std::bit_cast<float>(bits << 16U));
  return floats;
}

std::vector<float> Network::outputs() {
  const std::size_t pitch = memory_.back().pitch;
  const std::vector<float> padded = download_as_floats(memory_.back().outputs, batch_.rows * pitch);
  const int width = outputs_of(architecture_.layers.back());
  std::vector<float> values;
  for (std::size_t first = 0; first < padded.size(); first += pitch)
    values.insert(values.end(), &padded[first], &padded[first] + width);
  return values;
}

void Network::score(float scale, backend::LossTotals* totals) {
  const LayerMemory& last = memory_.back();
  const backend::Outputs outputs{last.outputs.data(), batch_.rows, outputs_of(architecture_.layers.back()), last.pitch};
  backend_of(device_).call(&Table::loss, architecture_.loss, outputs, labels_.data(), scale, totals);
}

void Network::backward(const backend::Update* optimizer) {
  for (std::size_t remaining = memory_.size(); remaining > 0; --remaining) {
    const std::size_t at = remaining - 1;
    std::visit([&](const auto& kind) { this->run_backward(kind, at); }, architecture_.layers[at]);
    if (optimizer != nullptr) parameters_.update_from(at, *optimizer);
  }
}

Network::Bytes Network::allocate_rows(int width) {
  const std::size_t values = most_rows_ * padded_width(device_, width);
  return device_.allocate<std::byte>(values * value_bytes(device_, architecture_.precision));
}

// The input layer

Network::LayerMemory Network::allocate(const InputLayer& layer) {
  return {.outputs = allocate_rows(layer.outputs), .features = device_.copy_of(layer.features)};
}

void Network::run_forward(const InputLayer& layer, std::size_t at) {
  batch_.features = layer.features.empty() ? nullptr : memory_[at].features.data();
  backend_of(device_).call(&Table::load_batch, batch_);
}

// The embedding layer

Network::LayerMemory Network::allocate(const EmbeddingLayer& layer) {
  return {.outputs = allocate_rows(layer.outputs),
          .gradients = allocate_rows(layer.outputs),
          .columns = device_.copy_of(layer.columns),
          .cells = device_.allocate<float>(most_rows_ * layer.columns.size())};
}

backend::Embedding Network::embedding_of(const EmbeddingLayer& layer, std::size_t at) const {
  return {.columns = memory_[at].columns.data(),
          .column_count = static_cast<int>(layer.columns.size()),
          .parameter_count = layer.parameters,
          .tables = parameters_.values(at, 0),
          .cells = memory_[at].cells.data(),
          .row_seeds = row_seeds_.data()};
}

void Network::run_forward(const EmbeddingLayer& layer, std::size_t at) {
  backend_of(device_).call(&Table::embed_forward, batch_, embedding_of(layer, at));
}

void Network::run_backward(const EmbeddingLayer& layer, std::size_t at) {
  backend_of(device_).call(&Table::embed_backward, embedding_of(layer, at), batch_.rows, memory_[at].pitch,
                           memory_[at].gradients.data(), parameters_.gradients(at, 0));
}

// The dense layer

Network::LayerMemory Network::allocate(const DenseLayer& layer) {
  LayerMemory memory{.outputs = allocate_rows(layer.outputs)};
  const bool is_last = memory_.size() + 1 == architecture_.layers.size();
  if (!is_last) memory.gradients = allocate_rows(layer.outputs);
  return memory;
}

backend::DenseShape Network::dense_shape(std::size_t at) const {
  return {batch_.rows, memory_[at - 1].pitch, memory_[at].pitch};
}

void Network::run_forward(const DenseLayer& layer, std::size_t at) {
  backend_of(device_).call(&Table::dense_forward, dense_shape(at), memory_[at - 1].outputs.data(),
                           parameters_.values(at, weight_tensor), parameters_.values(at, bias_tensor),
                           memory_[at].outputs.data(), layer.has_relu);
}

// The backward pass of a ReLU, and of the biases before it, is done by the dense layer that follows them.
void Network::run_backward(const DenseLayer& layer, std::size_t at) {
  backend::DenseGradients gradients{.dy = memory_[at].gradients.data(),
                                    .dw = parameters_.gradients(at, weight_tensor),
                                    .dx = memory_[at - 1].gradients.data()};
  if (!layer.has_relu) gradients.dbias = parameters_.gradients(at, bias_tensor);
  const auto* earlier = std::get_if<DenseLayer>(&architecture_.layers[at - 1]);
  if (earlier != nullptr && earlier->has_relu) gradients.earlier_dbias = parameters_.gradients(at - 1, bias_tensor);
  backend_of(device_).call(&Table::dense_backward, dense_shape(at), memory_[at - 1].outputs.data(),
                           parameters_.values(at, weight_tensor), gradients);
}

// The SiLU layer

Network::LayerMemory Network::allocate(const SiluLayer& layer) {
  const LayerMemory& earlier = memory_.back();
  return {.outputs = earlier.outputs, .gradients = earlier.gradients, .slopes = allocate_rows(layer.outputs)};
}

void Network::run_forward(const SiluLayer& layer, std::size_t at) {
  const backend::Silu silu{.rows = batch_.rows,
                           .width = memory_[at].pitch,
                           .dropout = layer.dropout,
                           .row_seeds = batch_.step_seeds == nullptr ? nullptr : row_seeds_.data(),
                           .layer = static_cast<std::uint32_t>(at)};
  backend_of(device_).call(&Table::silu_forward, silu, memory_[at].outputs.data(), memory_[at].slopes.data());
}

void Network::run_backward(const SiluLayer& /*layer*/, std::size_t at) {
  const std::size_t count = static_cast<std::size_t>(batch_.rows) * memory_[at].pitch;
  backend_of(device_).call(&Table::silu_backward, count, memory_[at].slopes.data(), memory_[at].gradients.data());
}

}  // namespace muster::train
