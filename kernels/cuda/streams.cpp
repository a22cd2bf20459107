#include "cuda/streams.hpp"

#include "cuda/check.hpp"

namespace muster::backend::cuda {
namespace {

void make_wait(cudaStream_t waiting, cudaStream_t awaited, cudaEvent_t event) {
  check(cudaEventRecord(event, awaited), "cudaEventRecord");
  check(cudaStreamWaitEvent(waiting, event, 0), "cudaStreamWaitEvent");
}

}  // namespace

Streams::Streams(int local_rank) : gpu_(select_gpu(local_rank)) {}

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
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
  *recording = true;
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

void Streams::forget_graphs() {
  cudaSetDevice(gpu_.index);
  graph_.reset();
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream(), &status);
  if (status == cudaStreamCaptureStatusNone) return;
  // This fails if the side stream has not been joined, but ends the capture all the same.
  cudaGraph_t unfinished = nullptr;
  if (cudaStreamEndCapture(stream(), &unfinished) == cudaSuccess) cudaGraphDestroy(unfinished);
}

cudaEvent_t Streams::mark_progress() {
  std::swap(older_mark_, newer_mark_);
  check(cudaEventRecord(newer_mark_.get(), stream()), "cudaEventRecord");
  return older_mark_.get();
}

}  // namespace muster::backend::cuda
