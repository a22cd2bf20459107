#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "cuda/gpu.hpp"

namespace muster::backend::cuda {

/// A GPU, its main stream, a side stream for what may overlap that, and one recorded graph of both.
class Streams {
 public:
  /// Selects this worker's GPU.
  explicit Streams(int local_rank);

  [[nodiscard]] const std::string& description() const { return gpu_.description; }
  [[nodiscard]] int architecture() const { return gpu_.architecture; }
  [[nodiscard]] cudaStream_t stream() const { return main_.get(); }
  [[nodiscard]] cudaStream_t side_stream() const { return side_.get(); }

  /// Makes the side stream wait for what is on the main one so far, and the other way round.
  void fork();
  void join();

  void begin_recording(bool* recording) const;
  void end_recording();

 protected:
  void launch_graph();
  /// Drops the recorded graph, and a recording that an error has left open. Any thread may call it.
  void forget_graphs();
  /// Marks this point of the main stream, and returns the mark before it.
  cudaEvent_t mark_progress();

 private:
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

  static Owned<cudaStream_t> make_stream(int priority);
  static Owned<cudaEvent_t> make_event();

  Gpu gpu_;
  Owned<cudaStream_t> main_ = make_stream(0);
  Owned<cudaStream_t> side_ = make_stream(-1);  // More urgent: the other ranks wait for it.
  Owned<cudaEvent_t> forked_ = make_event();
  Owned<cudaEvent_t> joined_ = make_event();
  Owned<cudaEvent_t> older_mark_ = make_event();
  Owned<cudaEvent_t> newer_mark_ = make_event();
  Owned<cudaGraphExec_t> graph_{nullptr, cudaGraphExecDestroy};
};

}  // namespace muster::backend::cuda
