#include "cpu/bf16_pairs.hpp"

#include <bit>
#include <cmath>
#include <cstdint>

// Every processor that has the bf16 instruction has these vectors too.
#ifdef __x86_64__
#define MUSTER_WIDEST_VECTORS __attribute__((target("avx512f")))
#else
#define MUSTER_WIDEST_VECTORS
#endif

namespace muster::backend::cpu {
namespace {

// To the nearest bf16, or of two to the even one. The carry could turn a NaN into a number.
inline std::uint32_t bf16_bits(float value) {
  constexpr std::uint32_t quiet_nan = 0x7FC0;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t nearest = (bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U;
  return std::isnan(value) ? quiet_nan : nearest;
}

inline float word_of(float first, float second) {
  return std::bit_cast<float>(bf16_bits(first) | bf16_bits(second) << 16U);
}

}  // namespace

MUSTER_WIDEST_VECTORS void pair_columns(const float* matrix, int rows, int columns, float* words) {
  for (std::ptrdiff_t row = 0; row < rows; ++row) {
    const float* from = matrix + row * columns;
    float* to = words + row * pairs_in(columns);
    for (std::ptrdiff_t pair = 0; pair < columns / 2; ++pair) to[pair] = word_of(from[2 * pair], from[2 * pair + 1]);
    if (columns % 2 == 1) to[columns / 2] = word_of(from[columns - 1], 0);
  }
}

MUSTER_WIDEST_VECTORS void pair_rows(const float* matrix, int rows, int columns, float* words) {
  for (std::ptrdiff_t row = 0; row < rows; row += 2) {
    const float* upper = matrix + row * columns;
    float* to = words + row / 2 * columns;
    if (row + 1 < rows) {
      for (int column = 0; column < columns; ++column) to[column] = word_of(upper[column], upper[columns + column]);
    } else {
      for (int column = 0; column < columns; ++column) to[column] = word_of(upper[column], 0);
    }
  }
}

}  // namespace muster::backend::cpu
