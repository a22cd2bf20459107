#include "cuda/nccl_stream.hpp"

#include <bit>
#include <thread>
#include <utility>

#include "cuda/background_abort.hpp"
#include "cuda/check.hpp"

namespace muster::backend::cuda {
namespace {

bool is_error(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

std::string error_text(ncclResult_t result) {
  return text_of(ncclGetErrorString(result), "; ", ncclGetLastError(nullptr));
}

}  // namespace

void NcclStream::synchronize() {
  refuse_if_aborted();
  join();
  wait_for_gpu([this] { return cudaStreamQuery(stream()); });
}

void NcclStream::read_clock(double* seconds) {
  join();
  mark_time();
  synchronize();
  *seconds = seconds_at_mark();
}

// A launch into a full queue would wait without a deadline. So the host stays at most two runs ahead, and the GPU
// always has one in hand. With other ranks the runs are short: after a network error each queued graph still posts its
// collectives into a pool of NCCL's that nothing empties, and the wait for room in it ignores an abort.
void NcclStream::replay(int times) {
  refuse_if_aborted();
  const int run_length = options_.world_size > 1 ? 2 : 32;
  for (int time = 0; time < times; ++time) {
    launch_graph();
    ++graphs_launched_;
    if (graphs_launched_ % run_length != 0) continue;
    cudaEvent_t end_of_previous_run = mark_progress();
    wait_for_gpu([=] { return cudaEventQuery(end_of_previous_run); });
  }
}

void NcclStream::wait_for_gpu(const std::function<cudaError_t()>& query) {
  wait("waiting for the GPU", [&](ncclResult_t /*state*/) {
    const cudaError_t progress = query();
    if (progress != cudaSuccess && progress != cudaErrorNotReady)
      fail(text_of("a GPU kernel failed: ", cudaGetErrorString(progress)));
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
  forget_graphs();
  if (communicator_ == nullptr) return;
  complete(ncclCommFinalize(communicator_), "ncclCommFinalize");
  ncclCommDestroy(std::exchange(communicator_, nullptr));
}

void NcclStream::all_reduce(float* data, std::size_t count) {
  join();
  if (options_.world_size > 1)
    complete(ncclAllReduce(data, data, count, ncclFloat, ncclSum, communicator_, stream()), "ncclAllReduce");
}

void NcclStream::reduce_scatter_aside(float* data, std::size_t shard) {
  if (options_.world_size == 1) return;
  complete(ncclReduceScatter(data, data + rank() * shard, shard, ncclFloat, ncclSum, communicator_,
                             side_stream(Side::exchange)),
           "ncclReduceScatter");
}

void NcclStream::all_gather(float* data, std::size_t shard) {
  join();
  gather(data, shard, ncclFloat, stream());
}

void NcclStream::gather(void* data, std::size_t shard, ncclDataType_t type, cudaStream_t on) {
  if (options_.world_size == 1) return;
  const std::size_t own = rank() * shard * (type == ncclFloat ? sizeof(float) : 2);
  complete(ncclAllGather(static_cast<char*>(data) + own, data, shard, type, communicator_, on), "ncclAllGather");
}

void NcclStream::broadcast(float* data, std::size_t count) {
  join();
  if (options_.world_size > 1)
    complete(ncclBroadcast(data, data, count, ncclFloat, 0, communicator_, stream()), "ncclBroadcast");
}

void NcclStream::get_handles(Handles* handles) {
  refuse_if_aborted();
  join();
  *handles = {stream(), communicator_};
}

// Until a non-blocking call has completed, its kernel may not be on the stream yet, and no other call is allowed.
void NcclStream::complete(ncclResult_t result, const char* what) {
  refuse_if_aborted();
  if (is_error(result)) fail(text_of(what, " failed: ", error_text(result)));
  wait(what, [](ncclResult_t state) { return state == ncclSuccess; });
}

void NcclStream::wait(const char* what, const std::function<bool(ncclResult_t state)>& done) {
  refuse_if_aborted();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(options_.timeout_ms);
  for (;; std::this_thread::yield()) {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t asked = communicator_ == nullptr ? ncclSuccess : ncclCommGetAsyncError(communicator_, &state);
    if (is_error(asked) || is_error(state))
      fail(text_of(what, " failed: ", error_text(is_error(asked) ? asked : state)));
    if (done(state)) return;
    if (std::chrono::steady_clock::now() > deadline)
      fail(text_of(what, " did not finish within ", options_.timeout_ms / 1000, " s"));
  }
}

void NcclStream::begin_abort() {
  is_aborted_ = true;
  if (communicator_ == nullptr) return;
  abort_in_background([this, communicator = std::exchange(communicator_, nullptr)] {
    forget_graphs();  // NCCL's abort waits until no graph refers to the communicator.
    ncclCommAbort(communicator);
  });
}

void NcclStream::refuse_if_aborted() const {
  if (is_aborted_) throw failure("the GPU cannot be used after its earlier failure");
}

void NcclStream::fail(const std::string& reason) {
  begin_abort();
  throw failure(reason);
}

}  // namespace muster::backend::cuda
