#pragma once

#include <functional>

namespace muster::backend::cuda {

/// Runs `abort` on a thread of its own, and returns at once.
///
/// ncclCommAbort has no deadline, and is known to hang after some network errors. This way the caller reports the
/// failure without waiting for it. When the process exits, the abort gets what is left of ten seconds. If that is not
/// enough, the process ends with the status that it had chosen, but without its remaining exit handlers: the CUDA
/// runtime's would wait for the GPU.
void abort_in_background(std::function<void()> abort);

}  // namespace muster::backend::cuda
