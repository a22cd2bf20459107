// A worker's CPU or GPU: memory, kernels, and collectives with the other ranks.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "muster/kernel_args.hpp"

namespace muster {

namespace backend {
struct Instance;
}

/// Zeroed memory on a device. It keeps the device open.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.get()); }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  friend class Device;
  Buffer(std::shared_ptr<void> memory, std::size_t size) : memory_(std::move(memory)), size_(size) {}

  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
};

/// Operations run in order, perhaps after they have returned; download() waits for them. Pointers are into Buffers.
/// Every function throws an Error on failure. Get one from Worker::open_device.
class Device {
 public:
  explicit Device(std::shared_ptr<backend::Instance> instance) : instance_(std::move(instance)) {}

  /// "cpu" or "cuda".
  [[nodiscard]] const std::string& kind() const;
  /// What it is and why it was chosen, for the log.
  [[nodiscard]] const std::string& description() const;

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

  /// out[i] = table[rows[i]] for `count` rows of `width`.
  void gather_rows(float* out, const float* table, const std::int32_t* rows, int count, int width);
  /// y = x w' + bias, and then ReLU if asked.
  void dense_forward(DenseShape shape, const float* x, const float* w, const float* bias, float* y, bool relu);
  /// Overwrites dw and dbias. Unless dx is null it gets the gradient before the ReLU that produced x.
  void dense_backward(DenseShape shape, const float* x, const float* w, const float* dy, float* dw, float* dbias,
                      float* dx);
  /// Adds to `totals`, and replaces the logits by `scale` times the loss's gradient. Labels are class numbers.
  void cross_entropy(float* logits, const float* labels, int rows, int classes, float scale, LossTotals* totals);
  /// `step` counts from 1.
  void adamw(const AdamW& settings, std::int64_t step, float* parameters, const float* gradients, float* mean,
             float* variance, std::size_t count);

  // Every rank must call the same collectives in the same order. They sum; none averages.
  void all_reduce(float* data, std::size_t count);
  /// `data` has `shard` values for each rank. `out` gets the sums of this rank's.
  void reduce_scatter(const float* data, float* out, std::size_t shard);
  /// `data` has `shard` values for each rank. This rank's go to all, and the others' are filled in.
  void all_gather(float* data, std::size_t shard);
  /// From rank 0.
  void broadcast(float* data, std::size_t count);

 private:
  std::shared_ptr<void> allocate_bytes(std::size_t bytes);
  void upload_bytes(void* to, const void* from, std::size_t bytes);
  void download_bytes(void* to, const void* from, std::size_t bytes);

  std::shared_ptr<backend::Instance> instance_;
};

}  // namespace muster
