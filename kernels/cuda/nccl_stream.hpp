#pragma once

#include <nccl.h>

#include <chrono>
#include <functional>

#include "backend.hpp"
#include "cuda/streams.hpp"

namespace muster::backend::cuda {

/// The streams, and the NCCL communicator whose collectives run on them. Every wait has a deadline, and any failure
/// aborts the communicator: the runtime's own waits would hang for ever on a lost peer.
class NcclStream : public Streams {
 public:
  explicit NcclStream(const Options& options) : Streams(options.local_rank), options_(options) {}

  [[nodiscard]] int rank() const { return options_.rank; }
  void synchronize();
  void read_clock(double* seconds);
  void replay(int times);

  static void make_id(MeetingId* id);
  void connect(const MeetingId* id);
  void disconnect();
  /// Has another thread end whatever the communicator is doing. From then on nothing can be waited for, and this object
  /// must never be destroyed.
  void begin_abort();

  void all_reduce(float* data, std::size_t count);
  void all_gather(float* data, std::size_t shard);
  void broadcast(float* data, std::size_t count);

  void get_handles(Handles* handles);
  void complete_call(int result) { complete(static_cast<ncclResult_t>(result), "the program's own NCCL call"); }

  // In place, on the exchange's stream.
  void reduce_scatter_aside(float* data, std::size_t shard);
  void all_gather_aside(void* data, std::size_t shard, ncclDataType_t type) {
    gather(data, shard, type, side_stream(Side::exchange));
  }

 private:
  void gather(void* data, std::size_t shard, ncclDataType_t type, cudaStream_t on);
  void complete(ncclResult_t result, const char* what);
  void wait_for_gpu(const std::function<cudaError_t()>& query);
  void wait(const char* what, const std::function<bool(ncclResult_t state)>& done);
  void refuse_if_aborted() const;
  [[noreturn]] void fail(const std::string& reason);

  Options options_;
  ncclComm_t communicator_ = nullptr;  // null in a world of one
  bool is_aborted_ = false;
  std::int64_t graphs_launched_ = 0;
};

}  // namespace muster::backend::cuda
