#include "fill.hpp"

namespace {

__global__ void fill(float* values, int count, float value) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] = value;
}

}  // namespace

cudaError_t launch_fill(cudaStream_t stream, float* values, int count, float value) {
  constexpr int threads = 256;
  fill<<<(count + threads - 1) / threads, threads, 0, stream>>>(values, count, value);
  return cudaGetLastError();
}
