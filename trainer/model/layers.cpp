#include "trainer/model/layers.hpp"

#include <cmath>

#include "base/seeded.hpp"
#include "muster/error.hpp"

namespace muster::train {
namespace {

// This is Glorot's uniform initialisation, with biases of zero.
void initialise(const DenseLayer& layer, Seeded& random, std::vector<float>& parameters) {
  const float bound = std::sqrt(6.0F / static_cast<float>(layer.inputs + layer.outputs));
  for (std::int64_t left = std::int64_t{layer.inputs} * layer.outputs; left > 0; --left)
    parameters.push_back(bound * random.symmetric());
  parameters.insert(parameters.end(), layer.outputs, 0.0F);
}

// A category starts near zero, so that a rare one says little. A number starts as a straight line through its bins.
void initialise(const backend::EmbeddedColumn& column, Seeded& random, std::vector<float>& parameters) {
  if (!column.is_number) {
    constexpr float bound = 0.1F;
    for (int left = column.rows * column.width; left > 0; --left) parameters.push_back(bound * random.symmetric());
    return;
  }
  const int bins = column.rows - 1;
  std::vector<float> slopes(column.width);
  for (float& slope : slopes) slope = random.symmetric() / static_cast<float>(bins);
  for (int bin = 0; bin < bins; ++bin) parameters.insert(parameters.end(), slopes.begin(), slopes.end());
  parameters.insert(parameters.end(), column.width, 0.0F);
}

}  // namespace

void EmbeddingLayer::add_column(int rows, int width, bool is_number) {
  constexpr std::int64_t most_parameters = 1'000'000'000;
  if (parameters + std::int64_t{rows} * width > most_parameters)
    throw input_error("the columns need more than ", most_parameters, " parameters; lower --max-categories");
  columns.push_back({parameters, outputs, rows, width, is_number});
  parameters += rows * width;
  outputs += width;
}

Layers mlp_layers(InputLayer input, const std::vector<int>& widths) {
  Layers layers = {std::move(input)};
  for (std::size_t at = 0; at < widths.size(); ++at)
    layers.emplace_back(DenseLayer{outputs_of(layers.back()), widths[at], /*has_relu=*/at + 1 < widths.size()});
  return layers;
}

Layers tabular_layers(EmbeddingLayer embedding, const std::vector<int>& widths, float dropout) {
  Layers layers = {std::move(embedding)};
  for (const int width : widths) {
    if (layers.size() > 1) layers.emplace_back(SiluLayer{outputs_of(layers.back()), dropout});
    layers.emplace_back(DenseLayer{outputs_of(layers.back()), width});
  }
  return layers;
}

int outputs_of(const Layer& layer) {
  return std::visit([](const auto& kind) { return kind.outputs; }, layer);
}

std::vector<TensorShape> tensors_of(const Layer& layer) {
  if (const auto* embedding = std::get_if<EmbeddingLayer>(&layer))
    return {{1, static_cast<std::size_t>(embedding->parameters)}};
  const auto* dense = std::get_if<DenseLayer>(&layer);
  if (dense == nullptr) return {};
  const auto outputs = static_cast<std::size_t>(dense->outputs);
  return {{outputs, static_cast<std::size_t>(dense->inputs)}, {1, outputs}};
}

std::size_t parameter_count(const Layers& layers) {
  std::size_t count = 0;
  for (const Layer& layer : layers) {
    for (const TensorShape& shape : tensors_of(layer)) count += shape.size();
  }
  return count;
}

std::vector<int> widths_of(const Layers& layers) {
  std::vector<int> widths;
  for (const Layer& layer : layers) {
    if (!std::holds_alternative<SiluLayer>(layer)) widths.push_back(outputs_of(layer));
  }
  return widths;
}

std::vector<float> initial_parameters(const Layers& layers, std::uint64_t seed) {
  std::vector<float> parameters;
  Seeded random({seed, Seeded::weights});
  for (const Layer& layer : layers) {
    if (const auto* dense = std::get_if<DenseLayer>(&layer)) initialise(*dense, random, parameters);
    if (const auto* embedding = std::get_if<EmbeddingLayer>(&layer)) {
      for (const backend::EmbeddedColumn& column : embedding->columns) initialise(column, random, parameters);
    }
  }
  return parameters;
}

}  // namespace muster::train
