#pragma once

#include <vector>

#include "base/files.hpp"

namespace muster {

/// This process's control groups, version 1 or 2.
class Cgroup {
 public:
  struct MemoryRoom {
    std::int64_t limit = 0;
    std::int64_t free = 0;
  };

  /// Reads `root`/proc/self/cgroup and `root`/sys/fs/cgroup.
  explicit Cgroup(fs::path root = "/") : root_(std::move(root)) {}

  /// The tightest limit of this group and its ancestors, in cores and in bytes.
  [[nodiscard]] std::optional<double> cpu_quota() const;
  [[nodiscard]] std::optional<std::int64_t> memory_limit() const;
  /// In the group that has the least to spare. Page cache that the kernel would drop counts as free.
  [[nodiscard]] std::optional<MemoryRoom> memory_room() const;
  /// Whether a lack of memory has the kernel kill all of the group's processes, as under Kubernetes 1.28.
  [[nodiscard]] bool is_killed_whole() const;
  /// How many processes the kernel has killed here for lack of memory.
  [[nodiscard]] std::int64_t oom_kills() const;

 private:
  [[nodiscard]] std::vector<fs::path> folders(std::string_view controller) const;

  fs::path root_;
};

}  // namespace muster
