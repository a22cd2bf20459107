#include <algorithm>
#include <ctime>

#include "arithmetic.hpp"
#include "cpu/embedding.hpp"
#include "cpu/loops.hpp"
#include "cpu/memory.hpp"
#include "cpu/mpi_collectives.hpp"
#include "cpu/products.hpp"
#include "cpu/thread_modes.hpp"
#include "failure.hpp"
#include "make_table.hpp"

namespace muster::backend::cpu {
namespace {

float* floats(void* values) { return static_cast<float*>(values); }
const float* floats(const void* values) { return static_cast<const float*>(values); }

class CpuBackend : public MpiCollectives {
 public:
  explicit CpuBackend(const Options& options)
      : MpiCollectives(options),
        description_(text_of(instruction_set(), ", ", options.threads, options.threads == 1 ? " thread" : " threads")),
        threads_(options.threads),
        products_(options.threads) {}

  [[nodiscard]] const std::string& description() const { return description_; }

  // Freeing waits for no other rank, so there is nothing more to do.
  static void abandon(std::unique_ptr<CpuBackend> backend) { backend.reset(); }

  static void allocate(std::size_t bytes, void** memory) { *memory = Memory::allocate(bytes); }
  void allocate_exchanged(std::size_t bytes, void** memory) { *memory = memory_.allocate_shared(*this, bytes); }
  static void allocate_table(std::size_t bytes, void** memory) { *memory = Memory::allocate_uncleared(bytes); }
  static void seal_table(void* memory, SealedTable* sealed) { *sealed = {.rows = floats(memory), .is_pinned = false}; }
  void release(void* memory) { memory_.release(memory); }
  static void upload(void* to, const void* from, std::size_t bytes) {
    std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
  }
  static void download(void* to, const void* from, std::size_t bytes) { upload(to, from, bytes); }

  static void get_handles(Handles* handles) { *handles = {}; }
  static void complete_call(int /*result*/) { throw failure("the CPU has no NCCL communicator"); }

  static void get_traits(Traits* traits) {
    constexpr int side_in_the_cache = 256;
    *traits = {.model = instruction_set(), .busy_side = side_in_the_cache, .usual_precision = Precision::fp32};
  }
  // It stands still while other programs have this thread's core.
  static void read_clock(double* seconds) {
    timespec time{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    *seconds = static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  }

  void use_precision(Precision precision) { products_.use_precision(precision); }
  static void round(const float* from, void* to, std::size_t count) { upload(to, from, count * sizeof(float)); }

  void load_batch(Batch batch) const {
    in_blocks(batch.rows, batch.width, [&](std::size_t first, std::size_t rows) {
      for (std::size_t row = first; row < first + rows; ++row) {
        const float* stored = stored_row(batch, static_cast<int>(row));
        float* inputs = floats(batch.inputs) + row * batch.pitch;
        if (batch.features == nullptr) {
          std::copy_n(stored, batch.width, inputs);
        } else {
          for (int at = 0; at < batch.width; ++at) inputs[at] = input_of(stored, batch.features[at]);
        }
        batch.labels[row] = stored[batch.stored_width - 1];
      }
    });
  }

  void dense_forward(DenseShape shape, const void* x, const void* w, const void* bias, void* y, bool relu) {
    products_.outputs(shape, floats(x), floats(w), floats(y));
    in_blocks(shape.rows, shape.outputs, [=](std::size_t first, std::size_t rows) {
      add_bias(floats(y) + first * shape.outputs, floats(bias), static_cast<int>(rows), shape.outputs, relu);
    });
  }

  void dense_backward(DenseShape shape, const void* x, const void* w, DenseGradients gradients) {
    const FlushDenormals flush;
    const float* dy = floats(gradients.dy);
    float* dx = floats(gradients.dx);
    if (gradients.dw != nullptr) products_.weight_gradients(shape, dy, floats(x), gradients.dw);
    if (gradients.dbias != nullptr) sum_columns(dy, gradients.dbias, shape.rows, shape.outputs);
    if (dx == nullptr) return;
    products_.input_gradients(shape, dy, floats(w), dx);
    if (gradients.earlier_dbias == nullptr) return;
    in_blocks(static_cast<std::size_t>(shape.rows) * shape.inputs, 1,
              [=](std::size_t first, std::size_t count) { mask_by_relu(dx + first, floats(x) + first, count); });
    sum_columns(dx, gradients.earlier_dbias, shape.rows, shape.inputs);
  }

  void embed_forward(Batch batch, Embedding embedding) const {
    for (int row = 0; row < batch.rows; ++row) {
      const float* stored = stored_row(batch, row);
      std::copy_n(stored, embedding.column_count, embedding.cells + std::ptrdiff_t{row} * embedding.column_count);
      batch.labels[row] = stored[batch.stored_width - 1];
      if (batch.step_seeds != nullptr) embedding.row_seeds[row] = row_seed(batch, stored);
    }
    for_each_column(embedding, batch.rows, [&](int column) {
      embed_column(embedding, column, batch.rows, batch.pitch, floats(batch.inputs));
    });
  }

  void embed_backward(Embedding embedding, int rows, int pitch, const void* dy, float* dtables) const {
    for_each_column(embedding, rows,
                    [&](int column) { embed_column_backward(embedding, column, rows, pitch, floats(dy), dtables); });
  }

  void silu_forward(Silu silu, void* values, void* slopes) const {
    in_blocks(silu.rows, silu.width, [&](std::size_t first, std::size_t rows) {
      for (std::size_t row = first; row < first + rows; ++row)
        silu_row(silu, static_cast<int>(row), floats(values) + row * silu.width, floats(slopes) + row * silu.width);
    });
  }

  void silu_backward(std::size_t values, const void* slopes, void* gradients) const {
    in_blocks(values, 1, [=](std::size_t first, std::size_t count) {
      multiply_by(floats(gradients) + first, floats(slopes) + first, count);
    });
  }

  static void loss(Loss loss, Outputs outputs, const float* labels, float scale, LossTotals* totals) {
    const FlushDenormals flush;
    LossTotals batch{};
    if (loss == Loss::squared_error) {
      batch = squared_error(outputs, labels, scale);
    } else {
      batch = cross_entropy(outputs, labels, scale);
    }
    totals->loss += batch.loss;
    totals->correct += batch.correct;
  }

  void update(Update update) const {
    in_blocks(update.count, 1, [&](std::size_t first, std::size_t count) { update_range(update, first, count); });
  }

  void exchange(Update shard, float* gradients) {
    const FlushDenormals flush;
    const Update own = own_part(shard, gradients, rank());
    const std::vector<float*> all_gradients = memory_.places_of(*this, own.gradients);
    const std::vector<float*> all_parameters = memory_.places_of(*this, own.parameters);
    if (!all_gradients.empty() && !all_parameters.empty()) {
      exchange_in_shared_memory(own, all_gradients, all_parameters);
      return;
    }
    reduce_scatter(gradients, shard.count);
    update(own);
    all_gather(shard.parameters, shard.count);
  }
  static void finish_step(std::int32_t* cursor) { ++*cursor; }

  // A recording saves the cost of launching kernels, and the CPU has no such cost.
  static void begin_recording(bool* recording) { *recording = false; }
  static void end_recording() { throw failure("the CPU makes no recordings"); }
  static void replay(int /*times*/) { throw failure("the CPU makes no recordings"); }

 private:
  // Each value goes from one core to another once, and is summed and updated while it is in the cache. The order of the
  // sum is reduce_scatter's, so that one machine and several give the same model.
  void exchange_in_shared_memory(const Update& own, const std::vector<float*>& gradients,
                                 const std::vector<float*>& parameters) const {
    barrier();
    in_blocks(own.count, 1, [&](std::size_t first, std::size_t count) {
      for (int distance = 1; distance < size(); ++distance)
        add_to(gradients[rank()] + first, gradients[(rank() + size() - distance) % size()] + first, count);
      update_range(own, first, count);
      for (int distance = 1; distance < size(); ++distance)
        std::copy_n(own.parameters + first, count, parameters[(rank() + distance) % size()] + first);
    });
    barrier();
  }

  // Calls work(first, count) on blocks of `items`, on all threads if there is enough work to pay for waking them. The
  // blocks do not depend on the number of threads. `item_size` is the number of values in an item.
  template <class Work>
  void in_blocks(std::size_t items, std::size_t item_size, const Work& work) const {
    constexpr std::size_t values_per_block = 32768;
    const std::size_t block = std::max<std::size_t>(1, values_per_block / item_size);
#pragma omp parallel for schedule(static) num_threads(threads_) if (items > block)
    for (std::size_t first = 0; first < items; first += block) {
      const FlushDenormals flush;
      work(first, std::min(block, items - first));
    }
  }

  template <class Work>
  void for_each_column(const Embedding& embedding, int rows, const Work& work) const {
    constexpr std::size_t cost_of_a_cell = 16;  // in the values of in_blocks
    in_blocks(embedding.column_count, cost_of_a_cell * std::max(rows, 1), [&](std::size_t first, std::size_t count) {
      for (std::size_t column = first; column < first + count; ++column) work(static_cast<int>(column));
    });
  }

  std::string description_;
  int threads_;
  Products products_;
  Memory memory_;
};

}  // namespace
}  // namespace muster::backend::cpu

const muster::backend::Table* muster::backend::muster_backend_v1() {
  static constexpr Table table = make_table<cpu::CpuBackend>();
  return &table;
}
