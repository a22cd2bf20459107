// Memory that the other ranks of a machine can read and write.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/mpi_collectives.hpp"

namespace muster::backend::cpu {

/// A buffer for each rank, all of which are mapped into this process.
///
/// MPI has shared windows, but they are files in /dev/shm, which Docker limits to 64 MB, and freeing one waits for all
/// ranks. These are anonymous files, so they also leave nothing behind when a rank is killed.
class SharedBuffers {
 public:
  /// All ranks must call this. They all get null if they are not on one machine, or if one cannot reach another.
  static std::unique_ptr<SharedBuffers> make(const MpiCollectives& world, std::size_t bytes);

  [[nodiscard]] float* of_rank(int rank) const { return buffers_[rank].get(); }
  /// Whether `values` points into that rank's buffer.
  [[nodiscard]] bool holds(int rank, const float* values) const;

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(float* values) const;
  };
  using Mapping = std::unique_ptr<float, Unmap>;

  std::vector<Mapping> buffers_;
};

}  // namespace muster::backend::cpu
