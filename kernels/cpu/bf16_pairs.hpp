// The processor's bf16 instruction multiplies two neighbours of a sum at once, and takes them from the two halves of a
// 32-bit word. These round a matrix to such words. The words are kept in floats, so that the tiles can move them.
#pragma once

#include <cstddef>

namespace muster::backend::cpu {

constexpr int pairs_in(int values) { return (values + 1) / 2; }

/// `words` gets `rows` x pairs_in(`columns`), each of two neighbours in a row. An odd one out is paired with 0.
void pair_columns(const float* matrix, int rows, int columns, float* words);
/// `words` gets pairs_in(`rows`) x `columns`, each of two neighbours in a column.
void pair_rows(const float* matrix, int rows, int columns, float* words);

}  // namespace muster::backend::cpu
