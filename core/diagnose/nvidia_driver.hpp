// NVIDIA's driver and GPUs as /proc describes them, and what each CUDA release needs of them.
#pragma once

#include "base/environment.hpp"

namespace muster::nvidia {

struct Gpu {
  std::string model;
  int architecture = 0;  // such as 80, for sm_80; 0 if it is not known
};

/// Whether the kernel has the driver, even where /proc does not tell its version, as under WSL and gVisor.
bool driver_is_loaded();
/// Such as 535.104.05, or "".
std::string driver_version();

/// How many GPUs the driver has. A container sees all of the host's here.
int listed_gpu_count();
/// The first GPU that this process may use. A host may have several models.
Gpu first_visible_gpu(const Environment& env);

/// The oldest driver for that CUDA release, if `driver` is older still; otherwise "".
std::string newer_driver_needed(std::int64_t cuda_major, const std::string& driver);

}  // namespace muster::nvidia
