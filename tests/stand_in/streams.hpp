#pragma once

#include <cuda_runtime_api.h>

#include "scheduler.hpp"

namespace stand_in {

/// Puts work behind what the stream already holds, or into its open capture.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

/// Likewise for work that waits for other ranks. Collectives also run in the order of their calls, as NCCL makes them.
cudaError_t enqueue_collective(cudaStream_t stream, Work work);

/// For a call that no capture may hold. If one is open, it is spoilt, and the result is the call's error.
cudaError_t refuse_if_capturing();

}  // namespace stand_in
