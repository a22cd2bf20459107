#include "cuda/nccl_stream.hpp"

#include <bit>
#include <thread>
#include <utility>

#include "cuda/check.hpp"

namespace muster::backend::cuda {
namespace {

constexpr int oldest_architecture = 75;

std::string select_gpu(int local_rank) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "finding the GPUs");
  if (count == 0) throw failure("CUDA sees no GPU");
  const int index = local_rank % count;  // A platform may show each worker only its own.
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, index), "cudaGetDeviceProperties");
  const int architecture = gpu.major * 10 + gpu.minor;
  if (architecture < oldest_architecture)
    throw failure(gpu.name, " is sm_", architecture, "; the kernels need sm_", oldest_architecture, " or newer");
  check(cudaSetDevice(index), "cudaSetDevice");
  return cat(gpu.name, ", sm_", architecture, ", GPU ", index, " of ", count);
}

bool is_error(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

std::string error_text(ncclResult_t result) { return cat(ncclGetErrorString(result), "; ", ncclGetLastError(nullptr)); }

}  // namespace

NcclStream::NcclStream(const Options& options) : options_(options), description_(select_gpu(options.local_rank)) {
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
}

NcclStream::~NcclStream() {
  abandon();
  cudaStreamDestroy(stream_);
}

void NcclStream::synchronize() {
  wait("waiting for the GPU", [this](ncclResult_t /*state*/) {
    const cudaError_t progress = cudaStreamQuery(stream_);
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
  if (communicator_ == nullptr) return;
  complete(ncclCommFinalize(communicator_), "ncclCommFinalize");
  ncclCommDestroy(std::exchange(communicator_, nullptr));
}

void NcclStream::all_reduce(float* data, std::size_t count) {
  if (options_.world_size > 1)
    complete(ncclAllReduce(data, data, count, ncclFloat, ncclSum, communicator_, stream_), "ncclAllReduce");
}

void NcclStream::reduce_scatter(const float* data, float* out, std::size_t shard) {
  if (options_.world_size == 1) {
    return check(cudaMemcpyAsync(out, data, shard * sizeof(float), cudaMemcpyDeviceToDevice, stream_),
                 "cudaMemcpyAsync");
  }
  complete(ncclReduceScatter(data, out, shard, ncclFloat, ncclSum, communicator_, stream_), "ncclReduceScatter");
}

void NcclStream::all_gather(float* data, std::size_t shard) {
  if (options_.world_size == 1) return;
  complete(ncclAllGather(data + options_.rank * shard, data, shard, ncclFloat, communicator_, stream_),
           "ncclAllGather");
}

void NcclStream::broadcast(float* data, std::size_t count) {
  if (options_.world_size > 1)
    complete(ncclBroadcast(data, data, count, ncclFloat, 0, communicator_, stream_), "ncclBroadcast");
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
  if (communicator_ != nullptr) ncclCommAbort(std::exchange(communicator_, nullptr));
}

void NcclStream::abort(const std::string& reason) {
  abandon();
  throw failure(reason);
}

}  // namespace muster::backend::cuda
