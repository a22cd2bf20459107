#pragma once

#include <cuda_runtime_api.h>

#include "failure.hpp"

namespace muster::backend::cuda {

inline void check(cudaError_t result, const char* what) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // The runtime keeps the error, and the next launch would report it as its own.
  throw failure(what, " failed: ", cudaGetErrorString(result), " (CUDA error ", static_cast<int>(result), ')');
}

}  // namespace muster::backend::cuda
