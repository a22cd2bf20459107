#pragma once

#include <cstddef>

namespace muster::backend::cuda {

/// Host memory for a table that does not fit on the GPU.
///
/// Pinned pages are resident at once, and the rows are still in memory elsewhere while they move in. So the pages are
/// ordinary ones until the table is full, and the rows are never in memory twice.
class HostTable {
 public:
  explicit HostTable(std::size_t bytes);
  HostTable(const HostTable&) = delete;
  HostTable& operator=(const HostTable&) = delete;
  ~HostTable();

  [[nodiscard]] void* memory() const { return memory_; }
  /// Returns the address at which kernels read it.
  const float* pin();

 private:
  std::size_t bytes_;
  void* memory_;
  bool is_pinned_ = false;
};

}  // namespace muster::backend::cuda
