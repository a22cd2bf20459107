// The three matrix products of a dense layer.
#pragma once

#include <memory>
#include <vector>

#include "backend.hpp"
#include "cpu/tiles.hpp"

namespace muster::backend::cpu {

/// A small layer is multiplied by Muster's own tiles if the processor has AVX2, and every other by oneDNN. That copies
/// both operands into a layout of its own for each product, which a small one does not repay.
class Products {
 public:
  explicit Products(int threads);

  /// In bf16 the tiles round their operands, and sum in floats. Throws if the processor cannot do that.
  void use_precision(Precision precision);

  /// y = x w'
  void outputs(DenseShape shape, const float* x, const float* w, float* y);
  /// dw = dy' x
  void weight_gradients(DenseShape shape, const float* dy, const float* x, float* dw);
  /// dx = dy w
  void input_gradients(DenseShape shape, const float* dy, const float* w, float* dx);

 private:
  [[nodiscard]] bool suits_tiles(DenseShape shape) const;
  [[nodiscard]] TiledProduct in_pairs(TiledProduct product);
  void multiply_by_tiles(TiledProduct product);
  void multiply_by_library(char a_form, char b_form, int m, int n, int k, const float* a, const float* b,
                           float* c) const;

  int threads_;
  Tiles tiles_;
  bool is_bf16_ = false;
  std::vector<float> pairs_of_a_;
  std::vector<float> pairs_of_b_;
  std::unique_ptr<PanelScratch[]> scratch_;  // NOLINT(modernize-avoid-c-arrays): a vector would touch all its pages
};

}  // namespace muster::backend::cpu
