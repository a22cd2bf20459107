// Launchers of Muster's own GPU kernels. Sums run in a fixed order, so results repeat bit for bit.
#pragma once

#include <cuda_runtime_api.h>

#include "backend.hpp"

namespace muster::backend::cuda {

/// The most rows that one launch of a loss takes, and so the length of its `row_totals`.
constexpr int loss_rows = 65536;

/// c (m x n) = a (m x k) b (k x n), all row-major. A bias has n values, and is added before the ReLU.
struct Product {
  int m = 0;
  int n = 0;
  int k = 0;
  Precision precision = Precision::fp32;
  bool a_transposed = false;  // stored as k x m
  bool b_transposed = false;  // stored as n x k
  bool c_is_float = false;    // whatever the precision
  bool has_bias = false;
  bool has_relu = false;
};

constexpr int most_partial_sums = 65536;

/// The sums of a matrix's columns.
struct ColumnSums {
  const void* matrix = nullptr;
  int rows = 0;
  int width = 0;
  float* sums = nullptr;
  float* partial_sums = nullptr;  // Scratch for most_partial_sums, which no other stream uses.
  const void* mask = nullptr;     // If it is not null, a value counts as 0 wherever this is not positive,
  void* masked = nullptr;         // and this gets the values as they count. It may be the matrix itself.
};

/// The kernels for one precision. Each returns the launch's error.
struct Kernels {
  cudaError_t (*round)(cudaStream_t stream, const float* from, void* to, std::size_t count);
  cudaError_t (*load_batch)(cudaStream_t stream, const Batch& batch);
  cudaError_t (*embed_forward)(cudaStream_t stream, const Batch& batch, const Embedding& embedding);
  cudaError_t (*embed_backward)(cudaStream_t stream, const Embedding& embedding, int rows, int pitch, const void* dy,
                                float* dtables);
  cudaError_t (*silu_forward)(cudaStream_t stream, const Silu& silu, void* values, void* slopes);
  cudaError_t (*multiply_by)(cudaStream_t stream, void* values, const void* factors, std::size_t count);
  /// Without tiles or tensor cores, so only for a small product. With a `mask`, c is 0 wherever that is not positive.
  cudaError_t (*multiply)(cudaStream_t stream, const Product& product, const void* a, const void* b, void* c,
                          const void* bias, const void* mask);
  cudaError_t (*sum_columns)(cudaStream_t stream, const ColumnSums& sums);
  cudaError_t (*loss)(cudaStream_t stream, Loss loss, const Outputs& outputs, const float* labels, float scale,
                      LossTotals* row_totals);
};

const Kernels& kernels_for(Precision precision);

cudaError_t launch_add_row_totals(cudaStream_t stream, const LossTotals* row_totals, int rows, LossTotals* totals);
cudaError_t launch_update(cudaStream_t stream, const Update& update);
cudaError_t launch_advance(cudaStream_t stream, std::int32_t* cursor);

}  // namespace muster::backend::cuda
