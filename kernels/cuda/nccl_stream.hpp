#pragma once

#include <nccl.h>

#include <chrono>
#include <functional>
#include <string>

#include "backend.hpp"

namespace muster::backend::cuda {

/// A GPU's stream of work, and the NCCL communicator whose collectives run on it. Every wait has a deadline, and any
/// failure aborts the communicator: the runtime's own waits would hang for ever on a lost peer.
class NcclStream {
 public:
  /// Selects this worker's GPU.
  explicit NcclStream(const Options& options);
  NcclStream(const NcclStream&) = delete;
  NcclStream& operator=(const NcclStream&) = delete;
  ~NcclStream();

  [[nodiscard]] const std::string& description() const { return description_; }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  void synchronize();

  static void make_id(MeetingId* id);
  void connect(const MeetingId* id);
  void disconnect();
  /// Ends whatever the communicator is doing, without waiting for the other ranks.
  void abandon();

  void all_reduce(float* data, std::size_t count);
  void reduce_scatter(const float* data, float* out, std::size_t shard);
  void all_gather(float* data, std::size_t shard);
  void broadcast(float* data, std::size_t count);

 private:
  void complete(ncclResult_t result, const char* what);
  void wait(const char* what, const std::function<bool(ncclResult_t state)>& done);
  [[noreturn]] void abort(const std::string& reason);

  Options options_;
  std::string description_;
  cudaStream_t stream_ = nullptr;
  ncclComm_t communicator_ = nullptr;  // null in a world of one
};

}  // namespace muster::backend::cuda
