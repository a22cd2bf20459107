// The GPUs that this process may use, found without starting the driver, since that takes seconds.
#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"

namespace muster {

/// What /dev has of NVIDIA's GPUs, by the numbers in their names.
struct GpuDevices {
  std::vector<int> usable;
  /// Their file modes keep this user out. Those that a cgroup keeps from this job are in neither list.
  std::vector<int> forbidden;
};

// Tests give each of these a folder that stands for the root.
GpuDevices gpu_devices(const fs::path& root = "/");

/// Whether this is WSL with NVIDIA's driver, where there are no such devices and no /proc/driver/nvidia.
bool has_wsl_driver(const fs::path& root = "/");

/// The visible GPUs, as CUDA_VISIBLE_DEVICES would list them.
Strings visible_gpus(const Environment& env, const fs::path& root = "/");

/// The entries of CUDA_VISIBLE_DEVICES, if it begins with a slice of a GPU that MIG has cut up.
Strings mig_slices(const Environment& env);

/// The AMD GPUs that ROCm would see. They decide how many workers start, but Muster's own kernels cannot use them.
int count_amd_gpus(const Environment& env, const fs::path& root = "/");

}  // namespace muster
