// A number's vector is a sum over up to half of its table's rows. That sum is not made for each cell. The vector at the
// start of each bin is found once for the batch, and a cell adds its share of its own bin's row to that. The backward
// pass does the same the other way round.
#include "cpu/embedding.hpp"

#include <algorithm>
#include <vector>

#include "arithmetic.hpp"
#include "cpu/loops.hpp"

namespace muster::backend::cpu {
namespace {

MUSTER_KERNEL_MATH void add_multiple(float* sums, float factor, const float* values, std::size_t count) {
#pragma omp simd
  for (std::size_t at = 0; at < count; ++at) sums[at] += factor * values[at];
}

// The table's row for a category, or for a gap among numbers.
std::size_t own_row(const EmbeddedColumn& column, float cell) {
  return column.is_number ? bins_of(column) : static_cast<int>(cell);
}

std::vector<float> vectors_at_bins(const EmbeddedColumn& column, const float* table) {
  if (!column.is_number) return {};
  const std::size_t size = static_cast<std::size_t>(bins_of(column)) * column.width;
  const std::size_t middle = static_cast<std::size_t>(bins_of(column) / 2) * column.width;
  const std::size_t width = column.width;
  std::vector<float> starts(size);
  for (std::size_t at = middle + width; at < size; ++at) starts[at] = starts[at - width] + table[at - width];
  for (std::size_t left = middle; left > 0; --left) starts[left - 1] = starts[left - 1 + width] - table[left - 1];
  return starts;
}

// `of_starts` has the gradients of the vectors at the bins' starts, and is used up.
void add_gradients_of_starts(const EmbeddedColumn& column, std::vector<float>& of_starts, float* dtable) {
  const std::size_t middle = static_cast<std::size_t>(bins_of(column) / 2) * column.width;
  const std::size_t width = column.width;
  for (std::size_t at = of_starts.size() - 1; at >= middle + width; --at) {
    dtable[at - width] += of_starts[at];
    of_starts[at - width] += of_starts[at];
  }
  for (std::size_t at = 0; at < middle; ++at) {
    dtable[at] -= of_starts[at];
    of_starts[at + width] += of_starts[at];
  }
}

}  // namespace

MUSTER_VECTORISED void embed_column(const Embedding& embedding, int index, int rows, int pitch, float* y) {
  const EmbeddedColumn column = embedding.columns[index];
  const std::size_t width = column.width;
  const float* table = static_cast<const float*>(embedding.tables) + column.first_parameter;
  const std::vector<float> starts = vectors_at_bins(column, table);
  for (std::ptrdiff_t row = 0; row < rows; ++row) {
    const float cell = embedding.cells[row * embedding.column_count + index];
    float* vector = y + row * pitch + column.first_output;
    if (!column.is_number || std::isnan(cell)) {
      std::copy_n(table + own_row(column, cell) * width, width, vector);
      continue;
    }
    const int bin = bin_at(column, cell);
    const float share = cell - static_cast<float>(bin);
#pragma omp simd
    for (std::size_t at = 0; at < width; ++at) vector[at] = starts[bin * width + at] + share * table[bin * width + at];
  }
}

MUSTER_VECTORISED void embed_column_backward(const Embedding& embedding, int index, int rows, int pitch,
                                             const float* dy, float* dtables) {
  const EmbeddedColumn column = embedding.columns[index];
  const std::size_t width = column.width;
  float* dtable = dtables + column.first_parameter;
  std::fill_n(dtable, column.rows * width, 0.0F);
  std::vector<float> of_starts(column.is_number ? bins_of(column) * width : 0);
  for (std::ptrdiff_t row = 0; row < rows; ++row) {
    const float cell = embedding.cells[row * embedding.column_count + index];
    const float* gradient = dy + row * pitch + column.first_output;
    if (!column.is_number || std::isnan(cell)) {
      add_multiple(dtable + own_row(column, cell) * width, 1, gradient, width);
      continue;
    }
    const int bin = bin_at(column, cell);
    add_multiple(&of_starts[bin * width], 1, gradient, width);
    add_multiple(dtable + bin * width, cell - static_cast<float>(bin), gradient, width);
  }
  if (column.is_number) add_gradients_of_starts(column, of_starts, dtable);
}

}  // namespace muster::backend::cpu
