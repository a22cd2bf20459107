#pragma once

#include "io/stream.hpp"
#include "mpi_host/host_context.hpp"

namespace muster {

/// Serves PMI-1, the text protocol of MPICH and its relatives, to this replica's workers.
class Pmi1Server {
 public:
  explicit Pmi1Server(const MpiHostContext& context);

  /// The socket that the worker of `rank` inherits as PMI_FD.
  [[nodiscard]] Fd connect(int rank);

  /// The value of PMI_process_mapping, from which MPICH learns who shares a node.
  static std::string process_mapping(const std::vector<int>& node_sizes);

 private:
  void serve_request(int rank, std::string_view& received);
  /// The reply without its leading `cmd=`, or "" if there is none to send now.
  [[nodiscard]] std::string answer(int rank, const StringMap& request);
  void enter_barrier();
  void leave_barrier(const Strings& entries_by_replica);

  const MpiHostContext& context_;
  std::map<int, std::unique_ptr<Stream>> workers_;
  StringMap store_;
  StringMap unpublished_;  // put here since the last barrier
  int in_barrier_ = 0;
  int barriers_ = 0;
};

}  // namespace muster
