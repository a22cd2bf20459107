#include "cuda/nccl_stream.hpp"

#include <bit>
#include <thread>
#include <utility>

#include "cuda/check.hpp"

namespace muster::backend::cuda {
namespace {

bool is_error(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

std::string error_text(ncclResult_t result) { return cat(ncclGetErrorString(result), "; ", ncclGetLastError(nullptr)); }

}  // namespace

void NcclStream::synchronize() {
  wait_for_gpu([this] { return cudaStreamQuery(stream()); });
}

// A launch into a full queue would wait without a deadline. So the host stays at most two runs ahead, and the GPU
// always has one in hand.
void NcclStream::replay(int times) {
  constexpr int run_length = 32;
  for (int launched = 1; launched <= times; ++launched) {
    launch_graph();
    if (launched % run_length == 0) wait_for_gpu([mark = mark_progress()] { return cudaEventQuery(mark); });
  }
}

void NcclStream::wait_for_gpu(const std::function<cudaError_t()>& query) {
  wait("waiting for the GPU", [&](ncclResult_t /*state*/) {
    const cudaError_t progress = query();
    if (progress != cudaSuccess && progress != cudaErrorNotReady)
      abort(cat("a GPU kernel failed: ", cudaGetErrorString(progress)));
    return progress == cudaSuccess;
  });
}

void NcclStream::make_id(MeetingId* id) {
  ncclUniqueId unique{};
  if (const ncclResult_t result = ncclGetUniqueId(&unique); result != ncclSuccess)
    throw failure("ncclGetUniqueId failed: ", error_text(result));
  *id = std::bit_cast<MeetingId>(unique);
}

void NcclStream::connect(const MeetingId* id) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  complete(ncclCommInitRankConfig(&communicator_, options_.world_size, std::bit_cast<ncclUniqueId>(*id), options_.rank,
                                  &config),
           "ncclCommInitRank");
}

void NcclStream::disconnect() {
  synchronize();
  forget_graph();
  if (communicator_ == nullptr) return;
  complete(ncclCommFinalize(communicator_), "ncclCommFinalize");
  ncclCommDestroy(std::exchange(communicator_, nullptr));
}

void NcclStream::all_reduce(float* data, std::size_t count) {
  if (options_.world_size > 1)
    complete(ncclAllReduce(data, data, count, ncclFloat, ncclSum, communicator_, stream()), "ncclAllReduce");
}

void NcclStream::reduce_scatter_aside(float* data, std::size_t shard) {
  if (options_.world_size == 1) return;
  complete(ncclReduceScatter(data, data + rank() * shard, shard, ncclFloat, ncclSum, communicator_, side_stream()),
           "ncclReduceScatter");
}

void NcclStream::all_gather(float* data, std::size_t shard) { gather(data, shard, ncclFloat, stream()); }

void NcclStream::gather(void* data, std::size_t shard, ncclDataType_t type, cudaStream_t on) {
  if (options_.world_size == 1) return;
  const std::size_t own = rank() * shard * (type == ncclFloat ? sizeof(float) : 2);
  complete(ncclAllGather(static_cast<char*>(data) + own, data, shard, type, communicator_, on), "ncclAllGather");
}

void NcclStream::broadcast(float* data, std::size_t count) {
  if (options_.world_size > 1)
    complete(ncclBroadcast(data, data, count, ncclFloat, 0, communicator_, stream()), "ncclBroadcast");
}

// Until a non-blocking call has completed, its kernel may not be on the stream yet, and no other call is allowed.
void NcclStream::complete(ncclResult_t result, const char* what) {
  if (is_error(result)) abort(cat(what, " failed: ", error_text(result)));
  wait(what, [](ncclResult_t state) { return state == ncclSuccess; });
}

void NcclStream::wait(const char* what, const std::function<bool(ncclResult_t state)>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(options_.timeout_ms);
  for (;; std::this_thread::yield()) {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t asked = communicator_ == nullptr ? ncclSuccess : ncclCommGetAsyncError(communicator_, &state);
    if (is_error(asked) || is_error(state)) abort(cat(what, " failed: ", error_text(is_error(asked) ? asked : state)));
    if (done(state)) return;
    if (std::chrono::steady_clock::now() > deadline)
      abort(cat(what, " did not finish within ", options_.timeout_ms / 1000, " s"));
  }
}

void NcclStream::abandon() {
  forget_graph();  // NCCL's abort waits until no graph refers to the communicator.
  if (communicator_ != nullptr) ncclCommAbort(std::exchange(communicator_, nullptr));
}

void NcclStream::abort(const std::string& reason) {
  abandon();
  throw failure(reason);
}

}  // namespace muster::backend::cuda
