#pragma once

#include <string>

namespace muster::backend::cuda {

struct Gpu {
  int index = 0;
  int architecture = 0;  // such as 80, for sm_80
  int multiprocessors = 0;
  std::string model;
  std::string description;
};

/// Makes this worker's GPU the calling thread's. Throws if there is none that the kernels can run on.
Gpu select_gpu(int local_rank);

}  // namespace muster::backend::cuda
