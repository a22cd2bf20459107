// Muster's own matrix product, for operands that fit the processor's caches.
#pragma once

#include <array>
#include <cstddef>

namespace muster::backend::cpu {

constexpr int longest_tiled_side = 1024;
constexpr int widest_panel = 64;

/// c (m x n) = a (m x k) b (k x n)
struct TiledProduct {
  int m;
  int n;
  int k;
  const float* a;
  std::ptrdiff_t a_row_step;  // from a[i][j] to a[i + 1][j]
  std::ptrdiff_t a_column_step;
  const float* b;
  float* c;
  bool b_and_c_are_transposed = false;  // Otherwise they are row-major.
};

/// A part of c.
struct Panel {
  int first_row;
  int end_row;
  int first_column;
  int columns;
};

struct alignas(64) PanelScratch {
  std::array<float, std::size_t{longest_tiled_side} * widest_panel> b;
  std::array<float, std::size_t{longest_tiled_side} * widest_panel> c;
};

/// The kernel of one instruction set.
struct Tiles {
  int panel_width = 0;  // the most columns that it takes at once
  void (*multiply_panel)(const TiledProduct& product, const Panel& panel, PanelScratch& scratch) = nullptr;
  int most_weights = longest_tiled_side * longest_tiled_side;  // oneDNN is faster for a layer that has more.
};

/// These have no kernel on a processor other than x86-64.
Tiles avx512_tiles();
Tiles avx2_tiles();
/// Its `a` and `b` are words of two values, and `k` counts those.
Tiles bf16_tiles();

}  // namespace muster::backend::cpu
