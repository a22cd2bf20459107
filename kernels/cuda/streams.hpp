#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <memory>
#include <string>

#include "cuda/gpu.hpp"

namespace muster::backend::cuda {

/// The streams for work that the next layer need not wait for.
enum class Side : std::uint8_t { weights, biases, exchange };

/// A GPU, its main stream, its side streams, and one recorded graph of them all.
class Streams {
 public:
  /// Selects this worker's GPU.
  explicit Streams(int local_rank);

  [[nodiscard]] const std::string& description() const { return gpu_.description; }
  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] cudaStream_t stream() const { return main_.get(); }
  [[nodiscard]] cudaStream_t side_stream(Side side) const { return sides_.at(static_cast<int>(side)).stream.get(); }

  /// Makes a side stream wait for what is on the main one so far, and returns it.
  cudaStream_t fork(Side side);
  /// Makes the exchange's stream wait for all gradients so far.
  void await_gradients();
  /// Makes the main stream wait for every side stream that has been forked since the last join.
  void join();

  void begin_recording(bool* recording) const;
  void end_recording();

 protected:
  void launch_graph();
  /// Drops the recorded graph, and a recording that an error has left open. Any thread may call it.
  void forget_graphs();
  /// Marks this point of the main stream, and returns the mark before it.
  cudaEvent_t mark_progress();
  /// Marks the time at this point of the main stream. Once the GPU has come that far, seconds_at_mark() tells it.
  void mark_time();
  [[nodiscard]] double seconds_at_mark() const;

 private:
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

  static Owned<cudaStream_t> make_stream(int priority);
  static Owned<cudaEvent_t> make_event(unsigned flags = cudaEventDisableTiming);

  struct SideStream {
    Owned<cudaStream_t> stream;
    bool is_forked = false;
  };

  void make_wait(cudaStream_t waiting, cudaStream_t awaited);

  Gpu gpu_;
  Owned<cudaStream_t> main_ = make_stream(0);
  // The exchange is more urgent, since the other ranks wait for it.
  std::array<SideStream, 3> sides_ = {{{make_stream(0)}, {make_stream(0)}, {make_stream(-1)}}};
  Owned<cudaEvent_t> handover_ = make_event();  // A wait takes what it marks at that time, so one event serves all.
  Owned<cudaEvent_t> older_mark_ = make_event();
  Owned<cudaEvent_t> newer_mark_ = make_event();
  Owned<cudaEvent_t> first_time_ = make_event(cudaEventDefault);
  Owned<cudaEvent_t> marked_time_ = make_event(cudaEventDefault);
  Owned<cudaGraphExec_t> graph_{nullptr, cudaGraphExecDestroy};
};

}  // namespace muster::backend::cuda
