// Lets g++ compile kernels.cu, and runs its launches on the CPU. This checks indexing, barriers and arithmetic.
// It says nothing about a real GPU's memory model or speed.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
#undef __shared__
#define __shared__ static  // Blocks run one after another.
#define __launch_bounds__(threads)

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

void __syncthreads();
void __syncwarp();

namespace stand_in {
/// Each of a block's threads is a fiber that runs until its next barrier.
cudaError_t run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel);
std::uint64_t exchange_in_warp(std::uint64_t bits, unsigned lane_mask);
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
cudaError_t launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, cudaStream_t /*stream*/,
                   Arguments... arguments) {
  return stand_in::run_grid(blocks, threads, [=] { kernel(arguments...); });
}
