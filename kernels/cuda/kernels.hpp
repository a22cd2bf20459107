// Launchers of Muster's own GPU kernels. Sums run in a fixed order, so results repeat bit for bit.
#pragma once

#include <cuda_runtime_api.h>

#include "backend.hpp"

namespace muster::backend::cuda {

/// The most rows that one call of launch_cross_entropy takes, and so the length of its `row_totals`.
constexpr int cross_entropy_rows = 65536;

cudaError_t launch_gather_rows(cudaStream_t stream, float* out, const float* table, const std::int32_t* rows, int count,
                               int width);
cudaError_t launch_sum_columns(cudaStream_t stream, const float* matrix, float* sums, int rows, int width);
cudaError_t launch_mask_by_relu(cudaStream_t stream, float* gradient, const float* activation, std::size_t count);
cudaError_t launch_cross_entropy(cudaStream_t stream, float* logits, const float* labels, int rows, int classes,
                                 float scale, LossTotals* row_totals, LossTotals* totals);
cudaError_t launch_adamw(cudaStream_t stream, AdamStep step, float* parameters, const float* gradients, float* mean,
                         float* variance, std::size_t count);

}  // namespace muster::backend::cuda
