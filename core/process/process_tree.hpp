// The processes below this one, as /proc shows them.
#pragma once

#include <sys/types.h>

#include <set>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/time.hpp"

namespace muster {

struct ProcessInfo {
  pid_t pid = 0;
  pid_t parent = 0;
  char state = '?';
  std::string name;
  pid_t group = 0;
  pid_t session = 0;
  int threads = 1;
  bool is_fork = false;  // It still runs its parent's program.
  Duration cpu_time{};
  std::int64_t resident_bytes = 0;
  std::uint64_t caught_signals = 0;  // Signal 1 is the lowest bit.
  std::uint64_t ignored_signals = 0;
  int wait_status = 0;  // Once it has ended.

  [[nodiscard]] bool catches(int signal) const { return ((caught_signals >> (signal - 1)) & 1U) != 0; }
  [[nodiscard]] bool ignores(int signal) const { return ((ignored_signals >> (signal - 1)) & 1U) != 0; }
  [[nodiscard]] bool has_ended() const { return state == 'Z' || state == 'X'; }
  /// Such as "python (pid 41) is sleeping in futex_wait".
  [[nodiscard]] std::string text() const;
};

/// Every process's number. Empty where /proc is another PID namespace's, since those numbers would name strangers.
std::vector<pid_t> all_pids();

std::optional<ProcessInfo> process_info(pid_t pid);
/// Whether /proc tells which signals a process catches, and whether it is a fork. Under gVisor it tells neither.
bool shows_signal_handlers();

/// Each is what the process was started with, or empty if that cannot be read.
Strings process_arguments(pid_t pid);
Environment process_environment(pid_t pid);
Strings thread_names(pid_t pid);
/// The text of /proc/PID/maps.
std::string memory_map(pid_t pid);
/// The kernel's function in which it waits, such as "pipe_read", or "".
std::string kernel_wait(pid_t pid);

/// `root` and everything below it, parents first. What is below `leaves` may be left out.
std::vector<ProcessInfo> process_tree(pid_t root, const std::set<pid_t>& leaves = {});
/// Likewise, but it reads every process of the machine. That is slower, and misses none whose sibling ends meanwhile.
std::vector<ProcessInfo> scan_process_tree(pid_t root);

bool is_at_or_below(pid_t pid, pid_t ancestor);

/// Signals `root` and everything below it, but never the caller.
void signal_tree(pid_t root, int signal);

/// The kernel will not release a process that waits for a mount, even when it is killed.
constexpr Duration time_to_die = 3s;

/// Reaps the descendants that have ended, and kills the rest. Returns whether any remained. The caller must be a
/// subreaper, so that none escapes by losing its parent.
bool kill_remaining_descendants();
/// Likewise, but spares those sessions, and leaves their ends for the caller to reap.
bool kill_descendants_outside(const std::set<pid_t>& sessions);
/// Repeats that until none remains, for time_to_die at most.
void kill_descendants();

/// Of a local socket. A worker may have become another user, but then it is still one of this process's descendants.
bool is_from_own_job(const Fd& socket);

}  // namespace muster
