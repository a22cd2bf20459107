#pragma once

#include <string>

namespace stand_in {

int selected_gpu();

/// A name that two ranks have in common if NCCL would take them to be on one GPU.
std::string gpu_identity();

}  // namespace stand_in
