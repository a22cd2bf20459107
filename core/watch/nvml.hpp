#pragma once

#include "topology/snapshot.hpp"

namespace muster {

/// NVIDIA's management library, which comes with the driver. Any call may take long if a GPU has failed.
class Nvml {
 public:
  /// Nothing where the library is missing, or does not start.
  static std::optional<Nvml> open();

  /// Fills in the GPU's figures, as far as it has them. `gpu` is an index or a UUID, as in CUDA_VISIBLE_DEVICES.
  void measure(const std::string& gpu, Usage& usage) const;

 private:
  explicit Nvml(void* library) : library_(library) {}

  template <class... Arguments>
  bool succeeds(const char* function, Arguments... arguments) const;

  void* library_;  // It is never closed, since it has threads of its own.
};

}  // namespace muster
