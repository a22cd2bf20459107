#include "watch/nvml.hpp"

#include <dlfcn.h>

namespace muster {
namespace {

// As in nvml.h, which a build without CUDA lacks.
struct NvmlUtilization {
  unsigned gpu_percent = 0;
  unsigned memory_percent = 0;
};

struct NvmlMemory {
  std::uint64_t total = 0;
  std::uint64_t free = 0;
  std::uint64_t used = 0;
};

}  // namespace

template <class... Arguments>
bool Nvml::succeeds(const char* function, Arguments... arguments) const {
  const auto call = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library_, function));
  return call != nullptr && call(arguments...) == 0;
}

std::optional<Nvml> Nvml::open() {
  const Nvml nvml(::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL));
  if (nvml.library_ == nullptr || !nvml.succeeds("nvmlInit_v2")) return std::nullopt;
  return nvml;
}

void Nvml::measure(const std::string& gpu, Usage& usage) const {
  void* device = nullptr;
  const std::optional<std::int64_t> index = parse_integer(gpu);
  const bool is_found = index ? succeeds("nvmlDeviceGetHandleByIndex_v2", static_cast<unsigned>(*index), &device)
                              : succeeds("nvmlDeviceGetHandleByUUID", gpu.c_str(), &device);
  if (!is_found) return;
  NvmlUtilization utilization;
  if (succeeds("nvmlDeviceGetUtilizationRates", device, &utilization))
    usage.gpu_share = utilization.gpu_percent / 100.0;
  NvmlMemory memory;
  if (succeeds("nvmlDeviceGetMemoryInfo", device, &memory))
    usage.gpu_memory_bytes = static_cast<std::int64_t>(memory.used);
}

}  // namespace muster
