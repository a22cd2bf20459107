// What a test calls in place of a program's own kernel and its own NCCL call.
#include <cuda_runtime_api.h>
#include <nccl.h>

extern "C" {

[[gnu::visibility("default")]] int stand_in_clear(float* value, cudaStream_t stream) {
  return cudaMemsetAsync(value, 0, sizeof *value, stream);
}

[[gnu::visibility("default")]] int stand_in_sum(float* value, ncclComm_t communicator, cudaStream_t stream) {
  return ncclAllReduce(value, value, 1, ncclFloat, ncclSum, communicator, stream);
}
}
