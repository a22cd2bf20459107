#include "cuda/streams.hpp"

#include "cuda/check.hpp"

namespace muster::backend::cuda {
namespace {

constexpr int oldest_architecture = 75;

std::string select_gpu(int local_rank, int& architecture) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "finding the GPUs");
  if (count == 0) throw failure("CUDA sees no GPU");
  const int index = local_rank % count;  // A platform may show each worker only its own.
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, index), "cudaGetDeviceProperties");
  architecture = gpu.major * 10 + gpu.minor;
  if (architecture < oldest_architecture)
    throw failure(gpu.name, " is sm_", architecture, "; the kernels need sm_", oldest_architecture, " or newer");
  check(cudaSetDevice(index), "cudaSetDevice");
  return cat(gpu.name, ", sm_", architecture, ", GPU ", index, " of ", count);
}

void make_wait(cudaStream_t waiting, cudaStream_t awaited, cudaEvent_t event) {
  check(cudaEventRecord(event, awaited), "cudaEventRecord");
  check(cudaStreamWaitEvent(waiting, event, 0), "cudaStreamWaitEvent");
}

}  // namespace

Streams::Streams(int local_rank) : description_(select_gpu(local_rank, architecture_)) {}

Streams::Owned<cudaStream_t> Streams::make_stream(int priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority), "creating a stream");
  return {stream, cudaStreamDestroy};
}

Streams::Owned<cudaEvent_t> Streams::make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  return {event, cudaEventDestroy};
}

void Streams::fork() { make_wait(side_stream(), stream(), forked_.get()); }
void Streams::join() { make_wait(stream(), side_stream(), joined_.get()); }

// Relaxed, because NCCL works on a thread of its own meanwhile.
void Streams::begin_recording(bool* recording) const {
  const cudaError_t result = cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed);
  *recording = result == cudaSuccess;
  if (result == cudaErrorNotSupported)
    cudaGetLastError();  // Then each step is launched as it comes.
  else
    check(result, "cudaStreamBeginCapture");
}

void Streams::end_recording() {
  cudaGraph_t recorded = nullptr;
  check(cudaStreamEndCapture(stream(), &recorded), "cudaStreamEndCapture");
  const Owned<cudaGraph_t> owned(recorded, cudaGraphDestroy);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiateWithFlags(&graph, recorded, cudaGraphInstantiateFlagUseNodePriority),
        "cudaGraphInstantiate");
  graph_.reset(graph);
}

void Streams::launch_graph() { check(cudaGraphLaunch(graph_.get(), stream()), "cudaGraphLaunch"); }

cudaEvent_t Streams::mark_progress() {
  std::swap(older_mark_, newer_mark_);
  check(cudaEventRecord(newer_mark_.get(), stream()), "cudaEventRecord");
  return older_mark_.get();
}

}  // namespace muster::backend::cuda
