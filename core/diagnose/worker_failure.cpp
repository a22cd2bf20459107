#include "diagnose/worker_failure.hpp"

#include <array>
#include <csignal>
#include <ranges>

#include "base/format.hpp"

namespace muster {

bool looks_like_victim(const Strings& last_lines, const Strings& more_signs) {
  // What Gloo, NCCL, gRPC, Open MPI and plain sockets say.
  static constexpr std::array signs = {
      "CONNECTION RESET", "CONNECTIONRESET",       "CLOSED BY PEER", "CLOSED BY REMOTE PEER", "BROKEN PIPE",
      "BROKENPIPE",       "REMOTE PROCESS EXITED", "SOCKET CLOSED",  "CONNECTION CLOSED",     "FAILED TO RECV"};
  for (const std::string& written : last_lines | std::views::reverse) {
    const std::string line = upper(written);
    const auto is_in_line = [&](const std::string& sign) { return contains(line, upper(sign)); };
    if (std::ranges::any_of(signs, is_in_line) || std::ranges::any_of(more_signs, is_in_line)) return true;
    if (contains(line, "ERROR: ")) return false;  // Its last error is another, whatever came before.
  }
  return false;
}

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
