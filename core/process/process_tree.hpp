// The processes below this one, as /proc shows them.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace muster {

struct ProcessInfo {
  pid_t pid = 0;
  pid_t parent = 0;
  char state = '?';
  std::string name;

  /// Such as "python (pid 41) is sleeping in futex_wait".
  [[nodiscard]] std::string text() const;
};

/// `root` and everything below it, parents first.
std::vector<ProcessInfo> process_tree(pid_t root);

/// Signals `root` and everything below it, but never the caller.
void signal_tree(pid_t root, int signal);

/// Kills and reaps every descendant. The caller must be a subreaper, so that none escapes by losing its parent.
/// Gives up after a few seconds on one that the kernel will not release.
void kill_descendants();

}  // namespace muster
