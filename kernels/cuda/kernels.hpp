// Launchers of Muster's own GPU kernels. Sums run in a fixed order, so results repeat bit for bit.
#pragma once

#include <cuda_runtime_api.h>

#include "backend.hpp"

namespace muster::backend::cuda {

/// The most rows that one launch of a loss takes, and so the length of its `row_totals`.
constexpr int loss_rows = 65536;

/// The kernels for one precision. Each returns the launch's error.
struct Kernels {
  cudaError_t (*round)(cudaStream_t stream, const float* from, void* to, std::size_t count);
  cudaError_t (*load_batch)(cudaStream_t stream, const Batch& batch);
  cudaError_t (*sum_columns)(cudaStream_t stream, const void* matrix, float* sums, int rows, int width);
  cudaError_t (*mask_by_relu)(cudaStream_t stream, void* gradient, const void* activation, std::size_t count);
  cudaError_t (*loss)(cudaStream_t stream, Loss loss, void* outputs, const float* labels, int rows, int width,
                      float scale, LossTotals* row_totals, LossTotals* totals);
};

const Kernels& kernels_for(Precision precision);

cudaError_t launch_update(cudaStream_t stream, const Update& update);
cudaError_t launch_advance(cudaStream_t stream, std::int32_t* cursor);

}  // namespace muster::backend::cuda
