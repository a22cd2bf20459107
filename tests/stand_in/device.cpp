// The driver, its GPUs, and its errors.
#include "device.hpp"

#include <cuda_runtime_api.h>

#include "settings.hpp"

namespace {

int current_gpu = 0;

int driver_version() { return static_cast<int>(stand_in::setting("STAND_IN_DRIVER").value_or(CUDART_VERSION)); }

}  // namespace

int stand_in::selected_gpu() { return current_gpu; }

std::string stand_in::gpu_identity() {
  if (!setting("STAND_IN_GPUS")) return muster::cat("process ", ::getpid());
  return muster::cat(variable("NCCL_HOSTID"), '/', current_gpu);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
cudaError_t cudaDriverGetVersion(int* version) {
  *version = driver_version();
  return cudaSuccess;
}

// A driver serves every runtime of its own major version, and older ones.
cudaError_t cudaGetDeviceCount(int* count) {
  constexpr int default_gpus = 8;
  if (driver_version() / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  *count = static_cast<int>(stand_in::setting("STAND_IN_GPUS").value_or(default_gpus));
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* gpu, int) {
  *gpu = {};
  std::string_view("a stand-in on the CPU").copy(gpu->name, sizeof gpu->name);
  gpu->major = 8;
  gpu->multiProcessorCount = 1;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) {
  current_gpu = index;
  return cudaSuccess;
}

// Every error here is returned by the call that met it.
cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInsufficientDriver:
      return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorLaunchOutOfResources:
      return "too many resources requested for launch";
    case cudaErrorStreamCaptureUnjoined:
      return "capturing stream has unjoined work";
    case cudaErrorStreamCaptureUnsupported:
      return "operation not permitted when stream is capturing";
    default:
      return "refused by the stand-in";
  }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
