// Whether processes move data, as the kernel counts it. Nothing here touches the processes themselves.
#pragma once

#include <map>

#include "process/process_tree.hpp"

namespace muster {

/// The bytes that a process has written to files, pipes and terminals, with those of the children that it has waited
/// for. Nothing if the kernel does not tell.
std::optional<std::uint64_t> bytes_written_by(pid_t pid);

struct Traffic {
  std::uint64_t written = 0;
  std::uint64_t sent = 0;  // Over TCP. The kernel does not count send() as writing.
  std::uint64_t read = 0;  // Without their children's, since a loop that only starts `sleep` reads its libraries.
  Duration cpu_time{};
};

class TrafficMeter {
 public:
  /// What these have done since the last call. The first call only sets the counters.
  Traffic measure(const std::vector<ProcessInfo>& processes);

 private:
  std::optional<std::map<pid_t, Traffic>> by_process_;
  std::map<std::uint64_t, std::uint64_t> sent_by_socket_;
};

}  // namespace muster
