#pragma once

#include "trainer/model/parameters.hpp"

namespace muster::train {

/// Runs a list of layers on a device. Each kind of layer has one function here that gives it its memory, one for the
/// forward pass and one for the backward pass.
class Network {
 public:
  Network(Device& device, Architecture architecture, int most_rows, int rank = 0, int world_size = 1);

  [[nodiscard]] Parameters& parameters() { return parameters_; }

  /// Runs the batch through the layers. The caller says only which rows it has, and for training gives `step_seeds`.
  void forward(backend::Batch batch);
  /// The last layer's outputs.
  [[nodiscard]] std::vector<float> outputs();
  /// Adds the batch's loss and hits to `totals`, and prepares the gradient of `scale` times the summed loss.
  void score(float scale, backend::LossTotals* totals);
  /// Finds this rank's gradient. With an `optimizer` the ranks also take a step, and must all call this together.
  void backward(const backend::Update* optimizer);

 private:
  using Bytes = Buffer<std::byte>;  // of values in the device's precision

  /// What a layer keeps on the device. One that works in place shares the first two with the layer before it.
  struct LayerMemory {
    Bytes outputs;
    Bytes gradients;  // of the outputs; empty if no layer up to here has parameters
    int pitch = 0;    // of both
    Bytes slopes;
    Buffer<backend::Feature> features;
    Buffer<backend::EmbeddedColumn> columns;
    Buffer<float> cells;
  };

  std::vector<float> download_as_floats(const Bytes& values, std::size_t count);
  Bytes allocate_rows(int width);
  LayerMemory allocate(const InputLayer& layer);
  LayerMemory allocate(const EmbeddingLayer& layer);
  LayerMemory allocate(const DenseLayer& layer);
  LayerMemory allocate(const SiluLayer& layer);

  void run_forward(const InputLayer& layer, std::size_t at);
  void run_forward(const EmbeddingLayer& layer, std::size_t at);
  void run_forward(const DenseLayer& layer, std::size_t at);
  void run_forward(const SiluLayer& layer, std::size_t at);

  static void run_backward(const InputLayer& /*layer*/, std::size_t /*at*/) {}
  void run_backward(const EmbeddingLayer& layer, std::size_t at);
  void run_backward(const DenseLayer& layer, std::size_t at);
  void run_backward(const SiluLayer& layer, std::size_t at);

  [[nodiscard]] backend::Embedding embedding_of(const EmbeddingLayer& layer, std::size_t at) const;
  [[nodiscard]] backend::DenseShape dense_shape(std::size_t at) const;

  Device& device_;
  Architecture architecture_;
  std::size_t most_rows_;
  Parameters parameters_;
  std::vector<LayerMemory> memory_;  // by layer
  Buffer<float> labels_;
  Buffer<std::uint32_t> row_seeds_;
  backend::Batch batch_{};  // of the last forward pass
};

}  // namespace muster::train
