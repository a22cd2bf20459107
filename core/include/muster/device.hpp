// A worker's CPU or GPU: memory, optimizers, and collectives with the other ranks.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "muster/optimizers.hpp"

// What cudaStream_t and ncclComm_t point to, so that this header needs neither CUDA's nor NCCL's.
struct CUstream_st;
struct ncclComm;

namespace muster {

namespace backend {
struct Instance;
}

/// Memory on a device. It keeps the device open.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<void> memory, std::size_t size) : memory_(std::move(memory)), size_(size) {}

  /// On a GPU it is a device pointer.
  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.get()); }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
};

/// Operations run in order, perhaps after they have returned; wait() and download() wait for them. Pointers are into
/// Buffers. Every function throws an Error on failure. Get one from Worker::open_device, and use it on one thread.
class Device {
 public:
  explicit Device(std::shared_ptr<backend::Instance> instance) : instance_(std::move(instance)) {}

  /// "cpu" or "cuda".
  [[nodiscard]] const std::string& kind() const;
  /// What it is and why it was chosen, for the log.
  [[nodiscard]] const std::string& description() const;

  /// The new memory is filled with zeros.
  template <class T>
  [[nodiscard]] Buffer<T> allocate(std::size_t count) {
    return {allocate_bytes(count * sizeof(T)), count};
  }
  template <class T>
  void upload(T* to, const std::vector<T>& from) {
    upload_bytes(to, from.data(), from.size() * sizeof(T));
  }
  template <class T>
  [[nodiscard]] Buffer<T> copy_of(const std::vector<T>& values) {
    Buffer<T> buffer = allocate<T>(values.size());
    upload(buffer.data(), values);
    return buffer;
  }
  template <class T>
  [[nodiscard]] std::vector<T> download(const T* from, std::size_t count) {
    std::vector<T> values(count);
    download_bytes(values.data(), from, count * sizeof(T));
    return values;
  }
  void wait();

  /// `step` counts from 1. The moments and the velocity begin as zeros.
  void adamw(const AdamW& settings, std::int64_t step, float* parameters, const float* gradients, float* mean,
             float* variance, std::size_t count);
  void sgd(const Sgd& settings, float* parameters, const float* gradients, float* velocity, std::size_t count);

  // The collectives run on NCCL or MPI. Every rank must call the same ones in the same order.
  /// Replaces `data` with its sum over all ranks. It does not average.
  void all_reduce(float* data, std::size_t count);
  /// Copies rank 0's `data` to every other rank.
  void broadcast(float* data, std::size_t count);
  /// `data` has `shard` values for each rank. This rank's go to all, and the others' are filled in.
  void all_gather(float* data, std::size_t shard);
  /// Returns when every rank's operations have finished.
  void barrier();

  /// The CUDA stream that these operations run on. A kernel of yours that is put on it runs in order with them, and so
  /// cannot race with a collective. It is null on the CPU, where each operation has finished when it returns.
  [[nodiscard]] CUstream_st* stream() const;
  /// NCCL's communicator, for calls of your own on stream(). It is null on the CPU, and in a world of one.
  [[nodiscard]] ncclComm* communicator() const;
  /// The communicator does not block, so give this the result of each such call, or of ncclGroupEnd. It returns once
  /// the call is on the stream.
  void complete(int nccl_result);

 private:
  friend backend::Instance& backend_of(const Device& device) { return *device.instance_; }

  std::shared_ptr<void> allocate_bytes(std::size_t bytes);
  void upload_bytes(void* to, const void* from, std::size_t bytes);
  void download_bytes(void* to, const void* from, std::size_t bytes);

  std::shared_ptr<backend::Instance> instance_;
};

}  // namespace muster
