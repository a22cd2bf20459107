#include "diagnose/worker_failure.hpp"

#include <csignal>

#include "base/format.hpp"

namespace muster {

std::string explain_gpu_choice(const Strings& last_lines, int local_rank, int gpus) {
  if (!contains(join(last_lines, "\n"), "invalid device ordinal")) return "";
  return cat(": its LOCAL_RANK is ", local_rank, " and its node has ", count_of(gpus, "GPU"));
}

std::string MemoryWatch::explain(Exit exit) const {
  // A shell in between turns its child's SIGKILL into a status.
  if (exit.status() != exit_status::after_signal(SIGKILL) || cgroup_.oom_kills() <= kills_at_start_) return "";
  const auto limit = cgroup_.memory_limit();
  return cat(": out of memory, by the cgroup's oom_kill count",
             limit ? cat(" (its limit is ", *limit >> 20U, " MiB)") : "");
}

}  // namespace muster
