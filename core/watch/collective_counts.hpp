// How far the ranks have come in their collectives. Both sources are asked over a local socket, and both may be silent.
#pragma once

#include "base/fd.hpp"
#include "base/files.hpp"
#include "topology/snapshot.hpp"

namespace muster {

/// Asks a process's start-up hook, which reads PyTorch's flight recorder. It cannot answer while the GIL is held.
class CountsRequest {
 public:
  struct Answer {
    std::vector<GroupProgress> groups;
    std::string handled_exception;
  };

  explicit CountsRequest(const fs::path& socket);
  /// Empty without an answer in time.
  [[nodiscard]] Answer answer(Clock::time_point deadline) const;

 private:
  Fd socket_;
};

/// Asks the same hook only how many collectives have begun, which costs the process next to nothing.
class PulseRequest {
 public:
  explicit PulseRequest(const fs::path& socket);
  /// Nothing if it has not come yet, and 0 if it never will.
  [[nodiscard]] std::optional<std::int64_t> answer() const;

 private:
  Fd socket_;
};

/// Asks NCCL's RAS monitor on a loopback address twice, since the counts of a healthy job differ too. It takes up to 2
/// s.
std::vector<MonitoredProcess> ask_nccl_monitor(const Endpoint& monitor);

}  // namespace muster
