// Lets g++ compile kernels.cu, and runs its launches on the CPU. This checks indexing, barriers and arithmetic.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <functional>

#include "backend.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
#undef __shared__
#define __shared__ static  // Blocks run one after another.
#define __launch_bounds__(threads)

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

void __syncthreads();
void __syncwarp();

namespace stand_in {

cudaError_t enqueue_grid(cudaStream_t stream, unsigned blocks, unsigned threads, std::function<void()> kernel);
std::uint64_t exchange_in_warp(std::uint64_t bits, unsigned lane_mask);

/// Every pointer that a kernel gets must be null, or to memory that a GPU can reach.
void check_pointers(std::initializer_list<const void*> pointers);

template <class Argument>
void check_argument(const Argument& given) {
  if constexpr (std::is_pointer_v<Argument>) {
    check_pointers({given});
  } else if constexpr (std::is_same_v<Argument, muster::backend::Batch>) {
    check_pointers(
        {given.table, given.order, given.cursor, given.features, given.inputs, given.labels, given.step_seeds});
  } else if constexpr (std::is_same_v<Argument, muster::backend::Embedding>) {
    check_pointers({given.columns, given.tables, given.cells, given.row_seeds});
  } else if constexpr (std::is_same_v<Argument, muster::backend::Silu>) {
    check_pointers({given.row_seeds});
  } else if constexpr (std::is_same_v<Argument, muster::backend::Outputs>) {
    check_pointers({given.values});
  } else if constexpr (std::is_same_v<Argument, muster::backend::Update>) {
    check_pointers(
        {given.schedule, given.cursor, given.parameters, given.gradients, given.mean, given.variance, given.rounded});
  }
}

}  // namespace stand_in

template <class T>
T __shfl_xor_sync(unsigned /*members*/, T value, int lane_mask) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = stand_in::exchange_in_warp(bits, lane_mask);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}
// NOLINTEND(bugprone-reserved-identifier)

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, cudaStream_t stream,
                   Arguments... arguments) {
  (stand_in::check_argument(arguments), ...);
  return stand_in::enqueue_grid(stream, blocks, threads, [=] { kernel(arguments...); });
}
