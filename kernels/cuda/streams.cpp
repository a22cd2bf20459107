#include "cuda/streams.hpp"

#include "cuda/check.hpp"

namespace muster::backend::cuda {

Streams::Streams(int local_rank) : gpu_(select_gpu(local_rank)) {
  check(cudaEventRecord(first_time_.get(), stream()), "cudaEventRecord");
}

Streams::Owned<cudaStream_t> Streams::make_stream(int priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority), "creating a stream");
  return {stream, cudaStreamDestroy};
}

Streams::Owned<cudaEvent_t> Streams::make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return {event, cudaEventDestroy};
}

void Streams::make_wait(cudaStream_t waiting, cudaStream_t awaited) {
  check(cudaEventRecord(handover_.get(), awaited), "cudaEventRecord");
  check(cudaStreamWaitEvent(waiting, handover_.get(), 0), "cudaStreamWaitEvent");
}

cudaStream_t Streams::fork(Side side) {
  make_wait(side_stream(side), stream());
  sides_.at(static_cast<int>(side)).is_forked = true;
  return side_stream(side);
}

void Streams::await_gradients() {
  for (const Side side : {Side::weights, Side::biases}) {
    if (sides_.at(static_cast<int>(side)).is_forked) make_wait(side_stream(Side::exchange), side_stream(side));
  }
}

void Streams::join() {
  for (SideStream& side : sides_) {
    if (side.is_forked) make_wait(stream(), side.stream.get());
    side.is_forked = false;
  }
}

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
  // This fails if a side stream has not been joined, but ends the capture all the same.
  cudaGraph_t unfinished = nullptr;
  if (cudaStreamEndCapture(stream(), &unfinished) == cudaSuccess) cudaGraphDestroy(unfinished);
}

cudaEvent_t Streams::mark_progress() {
  std::swap(older_mark_, newer_mark_);
  check(cudaEventRecord(newer_mark_.get(), stream()), "cudaEventRecord");
  return older_mark_.get();
}

void Streams::mark_time() { check(cudaEventRecord(marked_time_.get(), stream()), "cudaEventRecord"); }

double Streams::seconds_at_mark() const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, first_time_.get(), marked_time_.get()), "cudaEventElapsedTime");
  return milliseconds / 1000.0;
}

}  // namespace muster::backend::cuda
