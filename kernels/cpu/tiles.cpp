// The product is made one panel of c at a time, and a panel one tile at a time. A tile is as many values of c as fit
// the vector registers: with AVX-512, 6 rows of 4 vectors.
//
//          a                  b's panel             c's panel
//   [ a00 a01 ... ]     [ v0 v1 v2 v3 ]       [ tile: 6 x 64 ]
//   [ ...         ]  x  [ ...         ]   =   [ next tile    ]
//   [ a50 a51 ... ]     [ k rows      ]       [ ...          ]
//
// For each row of b's panel, the tile loads its 4 vectors, and adds them to each of its own rows times one value of a.
// That is 24 multiply-adds for 10 loads, so the arithmetic units never wait. Only b's panel is copied, so that it lies
// in one piece and stays in the cache. The values of a are read one by one, and so may lie in any order.
//
// The code is written once, with the compiler's vector types, and is inlined into one function for each instruction
// set. In bf16 the operands are words of two values each (see bf16_pairs.hpp), and only the multiply-add differs.
#include "cpu/tiles.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <cstring>
#include <utility>

#define MUSTER_INLINED inline __attribute__((always_inline))

namespace muster::backend::cpu {

#ifdef __x86_64__
namespace {

using Vector8 = float __attribute__((vector_size(32)));
using Vector16 = float __attribute__((vector_size(64)));

template <class Vector>
constexpr std::ptrdiff_t lanes_of = sizeof(Vector) / sizeof(float);

template <class Lanes>
struct InFloats {
  using Vector = Lanes;
  static MUSTER_INLINED void multiply_add(Vector& sums, float a, const Vector& b) { sums += a * b; }
};

struct InBf16 {
  using Vector = Vector16;
  // It cannot be forced inline, since its callers get their instruction set only by being inlined themselves.
  __attribute__((target("avx512f,avx512bf16"))) static void multiply_add(Vector& sums, float a, const Vector& b) {
    sums = _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(b), reinterpret_cast<__m512bh>(_mm512_set1_ps(a)));
  }
};

/// Rows of floats, `pitch` apart.
template <class Float>
struct Strided {
  Float* first;
  std::ptrdiff_t pitch;

  [[nodiscard]] Float* at(std::ptrdiff_t row, std::ptrdiff_t column) const { return first + row * pitch + column; }
};

// From a0 a1 a2 a3 and b0 b1 b2 b3 this makes a0 b0 a1 b1 and a2 b2 a3 b3.
template <class Vector, int... lane>
MUSTER_INLINED void interleave(const Vector& a, const Vector& b, Vector& low, Vector& high,
                               std::integer_sequence<int, lane...> /*lanes*/) {
  constexpr int lanes = sizeof...(lane);
  low = __builtin_shufflevector(a, b, (lane / 2 + lane % 2 * lanes)...);
  high = __builtin_shufflevector(a, b, (lanes / 2 + lane / 2 + lane % 2 * lanes)...);
}

// Interleaving the upper half of the rows with the lower half transposes a square, if it is done log2(lanes) times.
template <class Vector>
MUSTER_INLINED void transpose_square(Strided<const float> from, Strided<float> to) {
  constexpr int lanes = lanes_of<Vector>;
  std::array<Vector, lanes> rows;  // NOLINT(cppcoreguidelines-pro-type-member-init)
#pragma GCC unroll 16
  for (int row = 0; row < lanes; ++row) std::memcpy(&rows[row], from.at(row, 0), sizeof(Vector));
#pragma GCC unroll 4
  for (int done = 1; done < lanes; done *= 2) {
    std::array<Vector, lanes> mixed;  // NOLINT(cppcoreguidelines-pro-type-member-init)
#pragma GCC unroll 8
    for (std::size_t row = 0; row < lanes / 2; ++row) {
      interleave(rows[row], rows[row + lanes / 2], mixed[2 * row], mixed[2 * row + 1],
                 std::make_integer_sequence<int, lanes>());
    }
#pragma GCC unroll 16
    for (int row = 0; row < lanes; ++row) rows[row] = mixed[row];
  }
#pragma GCC unroll 16
  for (int row = 0; row < lanes; ++row) std::memcpy(to.at(row, 0), &rows[row], sizeof(Vector));
}

template <class Vector>
MUSTER_INLINED void transpose(Strided<const float> from, int height, int width, Strided<float> to) {
  constexpr int lanes = lanes_of<Vector>;
  for (int top = 0; top < height; top += lanes) {
    for (int left = 0; left < width; left += lanes) {
      if (top + lanes <= height && left + lanes <= width) {
        transpose_square<Vector>({from.at(top, left), from.pitch}, {to.at(left, top), to.pitch});
        continue;
      }
      for (int i = top; i < std::min(height, top + lanes); ++i) {
        for (int j = left; j < std::min(width, left + lanes); ++j) *to.at(j, i) = *from.at(i, j);
      }
    }
  }
}

template <int full_width>
MUSTER_INLINED void copy_rows(Strided<const float> from, int height, int width, Strided<float> to) {
  for (int row = 0; row < height; ++row) {
    if (width == full_width) {
      std::memcpy(to.at(row, 0), from.at(row, 0), full_width * sizeof(float));  // A constant size needs no call.
    } else {
      std::copy_n(from.at(row, 0), width, to.at(row, 0));
    }
  }
}

template <class Arithmetic, int rows, int vectors>
MUSTER_INLINED void multiply_tile(const TiledProduct& product, int first_row, const float* b, Strided<float> c) {
  using Vector = Arithmetic::Vector;
  constexpr std::ptrdiff_t lanes = lanes_of<Vector>;
  const std::ptrdiff_t row_step = product.a_row_step;
  const std::ptrdiff_t column_step = product.a_column_step;
  const float* a = product.a + first_row * row_step;
  std::array<std::array<Vector, vectors>, rows> sums;  // NOLINT(cppcoreguidelines-pro-type-member-init)
#pragma GCC unroll 8
  for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int at = 0; at < vectors; ++at) {
      sums[row][at] = Vector{};
      __builtin_prefetch(c.at(row, at * lanes), /*for writing*/ 1);
    }
  }
  for (int left = product.k; left > 0; --left) {
    std::array<Vector, vectors> of_b;  // NOLINT(cppcoreguidelines-pro-type-member-init)
#pragma GCC unroll 4
    for (int at = 0; at < vectors; ++at) std::memcpy(&of_b[at], b + at * lanes, sizeof(Vector));
#pragma GCC unroll 8
    for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int at = 0; at < vectors; ++at) Arithmetic::multiply_add(sums[row][at], a[row * row_step], of_b[at]);
    }
    a += column_step;
    b += vectors * lanes;
  }
#pragma GCC unroll 8
  for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int at = 0; at < vectors; ++at) std::memcpy(c.at(row, at * lanes), &sums[row][at], sizeof(Vector));
  }
}

// The rows that whole tiles leave over go to smaller ones.
template <class Arithmetic, int rows, int vectors>
MUSTER_INLINED void multiply_rows(const TiledProduct& product, int row, int end_row, const float* b, Strided<float> c) {
  for (; row + rows <= end_row; row += rows) {
    multiply_tile<Arithmetic, rows, vectors>(product, row, b, c);
    c.first += rows * c.pitch;
  }
  if constexpr (rows > 1) multiply_rows<Arithmetic, (rows + 2) / 3, vectors>(product, row, end_row, b, c);
}

template <class Arithmetic, int rows, int vectors>
MUSTER_INLINED void multiply_panel(const TiledProduct& product, const Panel& panel, PanelScratch& scratch) {
  using Vector = Arithmetic::Vector;
  constexpr int width = vectors * lanes_of<Vector>;
  const Strided<float> packed{scratch.b.data(), width};
  const std::ptrdiff_t first_column = panel.first_column;
  if (panel.columns < width) std::fill_n(packed.first, product.k * width, 0.0F);
  if (product.b_and_c_are_transposed) {
    transpose<Vector>({product.b + first_column * product.k, product.k}, panel.columns, product.k, packed);
  } else {
    copy_rows<width>({product.b + first_column, product.n}, product.k, panel.columns, packed);
  }

  // Tiles write whole vectors, so only a full panel of a row-major c can be written in place.
  const bool is_in_place = panel.columns == width && !product.b_and_c_are_transposed;
  const Strided<float> in_place{product.c + std::ptrdiff_t{panel.first_row} * product.n + first_column, product.n};
  const Strided<float> results = is_in_place ? in_place : Strided<float>{scratch.c.data(), width};
  multiply_rows<Arithmetic, rows, vectors>(product, panel.first_row, panel.end_row, packed.first, results);
  const int height = panel.end_row - panel.first_row;
  if (product.b_and_c_are_transposed) {
    float* corner = product.c + first_column * product.m + panel.first_row;
    transpose<Vector>({results.first, width}, height, panel.columns, {corner, product.m});
  } else if (!is_in_place) {
    copy_rows<width>({results.first, width}, height, panel.columns, in_place);
  }
}

template <class Arithmetic>
MUSTER_INLINED void multiply_in_16_lanes(const TiledProduct& product, const Panel& panel, PanelScratch& scratch) {
  constexpr int lanes = lanes_of<Vector16>;
  if (panel.columns > 3 * lanes) {
    multiply_panel<Arithmetic, 6, 4>(product, panel, scratch);
  } else if (panel.columns > 2 * lanes) {
    multiply_panel<Arithmetic, 8, 3>(product, panel, scratch);
  } else if (panel.columns > lanes) {
    multiply_panel<Arithmetic, 8, 2>(product, panel, scratch);
  } else {
    multiply_panel<Arithmetic, 8, 1>(product, panel, scratch);
  }
}

__attribute__((target("avx512f"))) void multiply_by_avx512(const TiledProduct& product, const Panel& panel,
                                                           PanelScratch& scratch) {
  multiply_in_16_lanes<InFloats<Vector16>>(product, panel, scratch);
}

__attribute__((target("avx512f,avx512bf16"), flatten)) void multiply_in_bf16(const TiledProduct& product,
                                                                             const Panel& panel,
                                                                             PanelScratch& scratch) {
  multiply_in_16_lanes<InBf16>(product, panel, scratch);
}

__attribute__((target("avx2,fma"))) void multiply_by_avx2(const TiledProduct& product, const Panel& panel,
                                                          PanelScratch& scratch) {
  if (panel.columns > lanes_of<Vector8>) {
    multiply_panel<InFloats<Vector8>, 6, 2>(product, panel, scratch);
  } else {
    multiply_panel<InFloats<Vector8>, 8, 1>(product, panel, scratch);
  }
}

}  // namespace

Tiles avx512_tiles() { return {4 * lanes_of<Vector16>, multiply_by_avx512}; }
Tiles bf16_tiles() { return {4 * lanes_of<Vector16>, multiply_in_bf16}; }
Tiles avx2_tiles() { return {2 * lanes_of<Vector8>, multiply_by_avx2, /*most_weights=*/120'000}; }
#else
Tiles avx512_tiles() { return {}; }
Tiles bf16_tiles() { return {}; }
Tiles avx2_tiles() { return {}; }
#endif

}  // namespace muster::backend::cpu
