// The C boundary between Muster and a kernel backend. muster/device.hpp describes the operations.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/kernel_args.hpp"

namespace muster::backend {

extern "C" {

struct Options {
  int rank;
  int world_size;
  int local_rank;
  int threads;
  std::int64_t timeout_ms;  // of every wait for other ranks or for the device
};

/// One step of AdamW, with all that is the same for every parameter worked out.
struct AdamStep {
  float beta1;
  float beta2;
  float epsilon;
  float decay;            // 1 - learning rate * weight decay
  float step_size;        // learning rate / (1 - beta1^step)
  float variance_unbias;  // 1 / sqrt(1 - beta2^step)
};

/// What rank 0 makes and every rank needs in order to connect. NCCL's id has this size.
struct MeetingId {
  char bytes[128];  // NOLINT(modernize-avoid-c-arrays)
};

/// Null, or the reason for a failure, valid until the next call.
using Failure = const char*;

struct Table {
  Failure (*open)(const Options* options, void** self);
  /// After a failure, `orderly` is false and it must not wait for other ranks.
  void (*close)(void* self, bool orderly);
  const char* (*describe)(void* self);

  /// Only for a world of more than one. Every rank connects with the id that rank 0 made.
  Failure (*make_id)(void* self, MeetingId* id);
  Failure (*connect)(void* self, const MeetingId* id);

  Failure (*allocate)(void* self, std::size_t bytes, void** memory);
  Failure (*release)(void* self, void* memory);
  Failure (*upload)(void* self, void* to, const void* from, std::size_t bytes);
  Failure (*download)(void* self, void* to, const void* from, std::size_t bytes);

  Failure (*gather_rows)(void* self, float* out, const float* table, const std::int32_t* rows, int count, int width);
  Failure (*dense_forward)(void* self, DenseShape shape, const float* x, const float* w, const float* bias, float* y,
                           bool relu);
  Failure (*dense_backward)(void* self, DenseShape shape, const float* x, const float* w, const float* dy, float* dw,
                            float* dbias, float* dx);
  Failure (*cross_entropy)(void* self, float* logits, const float* labels, int rows, int classes, float scale,
                           LossTotals* totals);
  Failure (*adamw)(void* self, AdamStep step, float* parameters, const float* gradients, float* mean, float* variance,
                   std::size_t count);

  Failure (*all_reduce)(void* self, float* data, std::size_t count);
  Failure (*reduce_scatter)(void* self, const float* data, float* out, std::size_t shard);
  Failure (*all_gather)(void* self, float* data, std::size_t shard);
  Failure (*broadcast)(void* self, float* data, std::size_t count);
};

__attribute__((visibility("default"))) const Table* muster_backend_v1();
}

}  // namespace muster::backend
