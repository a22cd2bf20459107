// The C boundary between Muster and a kernel backend. Its structs also go to GPUs, so they hold plain values only.
#pragma once

#include <cstddef>
#include <cstdint>

namespace muster::backend {

extern "C" {

struct Options {
  int rank;
  int world_size;
  int local_rank;
  int threads;
  std::int64_t timeout_ms;  // of every wait for other ranks or for the device
};

/// Of the layers' values, which the table passes as void*. They have 16 bits in bf16 on a GPU, and are floats
/// otherwise. The CPU rounds them only for each product.
/// Gradients of parameters, and all that the optimizer keeps, are always floats.
enum class Precision : std::int32_t { fp32, tf32, bf16 };

/// All matrices are row-major: x is rows x inputs, w is outputs x inputs, y is rows x outputs.
struct DenseShape {
  int rows;
  int inputs;
  int outputs;
};

/// An input is a stored row's value at `source`, or if `category` is not negative, whether the value is that.
struct Feature {
  std::int32_t source;
  std::int32_t category;
};

/// Rows to take from a table, each with its label last.
struct Batch {
  const float* table;
  int stored_width;
  const std::int32_t* order;  // they are order[*cursor * stride] and on; without an order, the table's first
  const std::int32_t* cursor;
  int stride;
  int rows;
  const Feature* features;  // null if the inputs are the stored values
  int width;                // of the inputs
  int pitch;                // the values from one row of the inputs to the next, of which the rest is left alone
  void* inputs;
  float* labels;
  const std::uint32_t* step_seeds;  // indexed by the cursor; null if nothing is to be dropped out
};

/// A column's table of learnt vectors. arithmetic.hpp says how a cell chooses among its rows.
struct EmbeddedColumn {
  std::int32_t first_parameter;
  std::int32_t first_output;
  std::int32_t rows;
  std::int32_t width;
  bool is_number;
};

/// Turns each stored value of a row into a vector.
struct Embedding {
  const EmbeddedColumn* columns;
  int column_count;
  int parameter_count;
  const void* tables;
  float* cells;              // rows x column_count; the forward pass keeps the batch here for the backward pass
  std::uint32_t* row_seeds;  // it gets one for each row, if the batch has step_seeds
};

/// SiLU, and then dropout.
struct Silu {
  int rows;
  int width;
  float dropout;                   // the share of the values that become 0
  const std::uint32_t* row_seeds;  // null to drop nothing
  std::uint32_t layer;             // so that two layers drop different values
};

/// The gradients of a dense layer. All but the first may be null, and are overwritten otherwise.
struct DenseGradients {
  const void* dy;
  float* dw;
  float* dbias;
  void* dx;
  /// Only if x comes from a dense layer with ReLU. Then dx is the gradient before that ReLU, and this gets the sums of
  /// its columns, which are that layer's dbias. One pass over dx does both.
  float* earlier_dbias;
};

/// A table that has been filled, and is ready for batches.
struct SealedTable {
  const float* rows;
  bool is_pinned;  // It did not fit on the GPU, so it stays on the host and each batch is read over the bus.
};

enum class Loss : std::int32_t { cross_entropy, squared_error };

/// A network's outputs for a batch.
struct Outputs {
  void* values;
  int rows;
  int width;
  int pitch;  // as in a Batch
};

/// Running sums over rows.
struct LossTotals {
  double loss;
  double correct;
};

/// AdamW, or SGD with `beta1` as its momentum.
struct Rule {
  bool is_sgd;
  float beta1;
  float beta2;
  float epsilon;
  float penalty;  // SGD's weight decay, which is added to the gradient
};

/// What changes from step to step.
struct Rates {
  float step_size;        // the learning rate; for AdamW over 1 - beta1^step
  float decay;            // 1 - learning rate * AdamW's weight decay
  float variance_unbias;  // 1 / sqrt(1 - beta2^step)
};

struct Update {
  Rule rule;
  Rates rates;
  const Rates* schedule;  // if it is not null, schedule[*cursor] stands in for the rates
  const std::int32_t* cursor;
  float* parameters;
  const float* gradients;
  float* mean;
  float* variance;  // SGD leaves it alone
  void* rounded;    // if it is not null, it gets the new parameters in bf16
  std::size_t count;
};

/// What rank 0 makes and every rank needs in order to connect. NCCL's id has this size.
struct MeetingId {
  char bytes[128];  // NOLINT(modernize-avoid-c-arrays)
};

/// For a program's own work on a GPU. Each is null where there is none.
struct Handles {
  void* stream;
  void* communicator;
};

/// What the preflight needs to know of a device.
struct Traits {
  const char* model;          // valid while the device is open
  int busy_side;              // of the square matrices whose product keeps all of it busy
  Precision usual_precision;  // the one that most training on it is done in
};

/// Null, or the reason for a failure, valid until the next call.
using Failure = const char*;

struct Table {
  Failure (*open)(const Options* options, void** self);
  /// After a failure, `orderly` is false and it must not wait for other ranks.
  void (*close)(void* self, bool orderly);
  const char* (*describe)(void* self);
  Failure (*get_traits)(void* self, Traits* traits);
  /// Waits for the work so far, and gives the device's own time at its end, in seconds since some earlier point.
  Failure (*read_clock)(void* self, double* seconds);

  /// Only for a world of more than one. Every rank connects with the id that rank 0 made.
  Failure (*make_id)(void* self, MeetingId* id);
  Failure (*connect)(void* self, const MeetingId* id);

  Failure (*allocate)(void* self, std::size_t bytes, void** memory);
  /// For the parameters and the gradients of `exchange`. All ranks must call it together.
  Failure (*allocate_exchanged)(void* self, std::size_t bytes, void** memory);
  /// A Batch's table is allocated, filled by upload, and then sealed. Host memory is taken only as it is filled.
  Failure (*allocate_table)(void* self, std::size_t bytes, void** memory);
  Failure (*seal_table)(void* self, void* memory, SealedTable* sealed);
  Failure (*release)(void* self, void* memory);
  Failure (*upload)(void* self, void* to, const void* from, std::size_t bytes);
  Failure (*download)(void* self, void* to, const void* from, std::size_t bytes);

  Failure (*use_precision)(void* self, Precision precision);
  /// Floats to the precision's values.
  Failure (*round)(void* self, const float* from, void* to, std::size_t count);
  Failure (*load_batch)(void* self, Batch batch);
  /// y = x w' + bias, and then ReLU if asked.
  Failure (*dense_forward)(void* self, DenseShape shape, const void* x, const void* w, const void* bias, void* y,
                           bool relu);
  Failure (*dense_backward)(void* self, DenseShape shape, const void* x, const void* w, DenseGradients gradients);
  /// In place of load_batch.
  Failure (*embed_forward)(void* self, Batch batch, Embedding embedding);
  /// Overwrites the gradients of all the tables.
  Failure (*embed_backward)(void* self, Embedding embedding, int rows, int pitch, const void* dy, float* dtables);
  /// In place. `slopes` gets the derivative of each value, by which silu_backward multiplies its gradient.
  Failure (*silu_forward)(void* self, Silu silu, void* values, void* slopes);
  Failure (*silu_backward)(void* self, std::size_t count, const void* slopes, void* gradients);
  /// Adds to `totals`, and replaces the outputs by `scale` times the loss's gradient.
  Failure (*loss)(void* self, Loss loss, Outputs outputs, const float* labels, float scale, LossTotals* totals);
  Failure (*update)(void* self, Update update);

  /// A step on a bucket of `shard.count` parameters for each rank: sums this rank's part of the `gradients`, updates
  /// that part, and gathers all parts (of `rounded`, if there is one). The moments are of this rank's part alone.
  /// It may run beside the operations that follow, up to finish_step, which also adds one to the cursor.
  Failure (*exchange)(void* self, Update shard, float* gradients);
  Failure (*finish_step)(void* self, std::int32_t* cursor);

  /// If it sets `recording`, operations are not run but recorded, up to end_recording. None may allocate or wait.
  Failure (*begin_recording)(void* self, bool* recording);
  Failure (*end_recording)(void* self);
  Failure (*replay)(void* self, int times);

  Failure (*all_reduce)(void* self, float* data, std::size_t count);
  Failure (*all_gather)(void* self, float* data, std::size_t shard);
  Failure (*broadcast)(void* self, float* data, std::size_t count);

  Failure (*get_handles)(void* self, Handles* handles);
  /// Waits until the program's own call on the communicator, which has returned `result`, is on the stream.
  Failure (*complete_call)(void* self, int result);
};

__attribute__((visibility("default"))) const Table* muster_backend_v1();
}

}  // namespace muster::backend
