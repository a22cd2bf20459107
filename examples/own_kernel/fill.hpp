#pragma once

#include <cuda_runtime_api.h>

/// Puts a kernel on `stream` that sets each of the values to `value`.
cudaError_t launch_fill(cudaStream_t stream, float* values, int count, float value);
