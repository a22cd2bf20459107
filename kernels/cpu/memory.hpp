// The memory that the CPU backend hands out.
#pragma once

#include <memory>
#include <vector>

#include "cpu/shared_memory.hpp"

namespace muster::backend::cpu {

class Memory {
 public:
  /// The memory is not cleared, so its pages cost nothing until they are written.
  static void* allocate_uncleared(std::size_t bytes);
  static void* allocate(std::size_t bytes);
  /// All ranks must call this. If they can, they get memory that they can reach through `places_of`.
  void* allocate_shared(const MpiCollectives& world, std::size_t bytes);
  void release(void* memory);

  /// For each rank, its counterpart of these values. It is empty if they are not in shared memory.
  [[nodiscard]] std::vector<float*> places_of(const MpiCollectives& world, const float* values) const;

 private:
  int rank_ = 0;
  std::vector<std::unique_ptr<SharedBuffers>> shared_;
};

}  // namespace muster::backend::cpu
