// Turns a worker's death into the outcome that its replica proposes.
#pragma once

#include "process/cgroup.hpp"
#include "process/spawn.hpp"
#include "topology/outcome.hpp"

namespace muster {

/// What to add to the report if the worker asked for a GPU that its node does not have, else "".
std::string explain_gpu_choice(const Strings& last_lines, int local_rank, int gpus);

/// Evidence of out-of-memory kills in this process's cgroup.
class MemoryWatch {
 public:
  explicit MemoryWatch(Cgroup cgroup = Cgroup()) : cgroup_(std::move(cgroup)), kills_at_start_(cgroup_.oom_kills()) {}

  /// What to add to the report if `exit` was a kill and the kernel has made one since construction, else "".
  [[nodiscard]] std::string explain(Exit exit) const;

 private:
  Cgroup cgroup_;
  std::int64_t kills_at_start_;
};

}  // namespace muster
