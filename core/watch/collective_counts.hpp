// How far the ranks have come in their collectives. Both sources are asked over a local socket, and both may be silent.
#pragma once

#include "base/fd.hpp"
#include "base/files.hpp"
#include "topology/snapshot.hpp"

namespace muster {

/// Asks a process's start-up hook, which reads PyTorch's flight recorder. It cannot answer while the GIL is held.
class CountsRequest {
 public:
  explicit CountsRequest(const fs::path& socket);
  /// Empty without an answer in time.
  [[nodiscard]] std::vector<GroupProgress> answer(Clock::time_point deadline) const;

 private:
  Fd socket_;
};

/// Asks NCCL's RAS monitor on a loopback address twice, since the counts of a healthy job differ too. It takes up to 2
/// s.
std::vector<MonitoredProcess> ask_nccl_monitor(const Endpoint& monitor);

}  // namespace muster
