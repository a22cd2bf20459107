// A network as data: a list of layers, which says nothing about a device.
#pragma once

#include <variant>
#include <vector>

#include "backend.hpp"

namespace muster::train {

/// The stored values of a row as they are, or with its categories one-hot.
struct InputLayer {
  int outputs = 0;
  std::vector<backend::Feature> features;  // empty if the outputs are just the row's values
};

/// A learnt vector for each stored value of a row.
struct EmbeddingLayer {
  std::vector<backend::EmbeddedColumn> columns;
  int outputs = 0;
  int parameters = 0;  // of all its tables

  void add_column(int rows, int width, bool is_number);
};

struct DenseLayer {
  int inputs = 0;
  int outputs = 0;
  bool has_relu = false;  // If so, the next layer must be a dense one.
};

/// SiLU, followed in training by dropout.
struct SiluLayer {
  int outputs = 0;
  float dropout = 0;
};

using Layer = std::variant<InputLayer, EmbeddingLayer, DenseLayer, SiluLayer>;
/// The first is an input or an embedding layer, and the last is a dense one.
using Layers = std::vector<Layer>;

/// Dense layers with ReLU between them. `widths` are those of their outputs.
Layers mlp_layers(InputLayer input, const std::vector<int>& widths);
/// An embedding, and then dense layers with SiLU and dropout between them.
Layers tabular_layers(EmbeddingLayer embedding, const std::vector<int>& widths, float dropout);

struct TensorShape {
  std::size_t rows = 0;
  std::size_t columns = 0;

  [[nodiscard]] std::size_t size() const { return rows * columns; }
};

int outputs_of(const Layer& layer);
/// A dense layer has its weights (outputs x inputs) and its biases, and an embedding has one row with all its tables.
std::vector<TensorShape> tensors_of(const Layer& layer);
std::size_t parameter_count(const Layers& layers);
/// The width of the first layer's outputs, and then that of each dense layer's.
std::vector<int> widths_of(const Layers& layers);

/// Tensor by tensor, in the order of the layers.
std::vector<float> initial_parameters(const Layers& layers, std::uint64_t seed);

}  // namespace muster::train
