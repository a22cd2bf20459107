#include "cuda/gpu.hpp"

#include "cuda/check.hpp"

namespace muster::backend::cuda {
namespace {

constexpr int oldest_architecture = 75;

// 12020 is 12.2.
std::string version_text(int version) { return text_of(version / 1000, '.', version % 1000 / 10); }

// The runtime's own words for this name neither version, and are the same when there is no driver at all.
std::runtime_error insufficient_driver() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  const std::string built_for = text_of("the backend is built for CUDA ", version_text(CUDART_VERSION));
  if (driver == 0) return failure(built_for, ", but there is no NVIDIA driver (libcuda.so.1)");
  return failure(built_for, ", but the driver supports only CUDA ", version_text(driver));
}

int count_gpus() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaErrorInsufficientDriver) throw insufficient_driver();
  check(result, "finding the GPUs");
  if (count == 0) throw failure("CUDA sees no GPU");
  return count;
}

}  // namespace

Gpu select_gpu(int local_rank) {
  const int count = count_gpus();
  const int index = local_rank % count;  // A platform may show each worker only its own.
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  const int architecture = properties.major * 10 + properties.minor;
  if (architecture < oldest_architecture)
    throw failure(properties.name, " is sm_", architecture, "; the kernels need sm_", oldest_architecture, " or newer");
  check(cudaSetDevice(index), "cudaSetDevice");
  return {index, architecture, properties.multiProcessorCount, properties.name,
          text_of(properties.name, ", sm_", architecture, ", GPU ", index, " of ", count)};
}

}  // namespace muster::backend::cuda
