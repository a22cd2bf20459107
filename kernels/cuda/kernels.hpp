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

/// The kernels for one precision. Each returns the launch's error.
struct Kernels {
  cudaError_t (*round)(cudaStream_t stream, const float* from, void* to, std::size_t count);
  cudaError_t (*load_batch)(cudaStream_t stream, const Batch& batch);
  /// Without tiles or tensor cores, so only for a product with a side of 1.
  cudaError_t (*multiply)(cudaStream_t stream, const Product& product, const void* a, const void* b, void* c,
                          const void* bias);
  cudaError_t (*sum_columns)(cudaStream_t stream, const void* matrix, float* sums, int rows, int width);
  cudaError_t (*mask_by_relu)(cudaStream_t stream, void* gradient, const void* activation, std::size_t count);
  cudaError_t (*loss)(cudaStream_t stream, Loss loss, void* outputs, const float* labels, int rows, int width,
                      float scale, LossTotals* row_totals, LossTotals* totals);
};

const Kernels& kernels_for(Precision precision);

cudaError_t launch_update(cudaStream_t stream, const Update& update);
cudaError_t launch_advance(cudaStream_t stream, std::int32_t* cursor);

}  // namespace muster::backend::cuda
