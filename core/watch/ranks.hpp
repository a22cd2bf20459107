// Which of the processes below a copy of the command are ranks, and which of a rank's processes tells where it is.
#pragma once

#include "base/files.hpp"
#include "process/process_tree.hpp"
#include "topology/stack.hpp"

namespace muster {

/// A copy of the command that the replica has started.
struct WatchedCopy {
  int rank = -1;  // -1 if it starts its own workers.
  pid_t pid = 0;  // 0 if it has ended.
};

struct RankProcesses {
  int rank = -1;
  bool is_launched = false;       // Something other than Muster has started it.
  std::vector<ProcessInfo> tree;  // Parents come first.
  fs::path counts_socket;         // Where the start-up hook tells its collective counts, if it does.
  pid_t counted_pid = 0;          // The process that listens there.
};

/// The copy itself, unless it has started ranks of its own. Empty if it has ended.
std::vector<RankProcesses> find_ranks(const WatchedCopy& copy, const fs::path& workers_folder);

struct Focus {
  ProcessInfo process;
  std::optional<Stack> stack;  // Nothing for a program without Python.
  std::string helper;          // If it is not the rank's program: what it is.
  bool is_thread = false;
};

/// The rank's program, behind any shell or script that only waits for it.
Focus find_program(const RankProcesses& rank);

/// The child or the thread that the program waits for, if that runs the user's code, or else the program.
Focus find_busy_helper(const RankProcesses& rank, const Focus& program);

}  // namespace muster
