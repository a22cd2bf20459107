#include <algorithm>
#include <bit>
#include <map>

#include "arithmetic.hpp"
#include "cuda/check.hpp"
#include "cuda/host_table.hpp"
#include "cuda/kernels.hpp"
#include "cuda/matmul.hpp"
#include "cuda/nccl_stream.hpp"
#include "make_table.hpp"

namespace muster::backend::cuda {
namespace {

constexpr int first_with_tensor_formats = 80;

// A step of a small network takes as long as its longest chain of launches, so only what the next launch needs stays on
// the main stream. With three layers that chain has ten:
//
//   main        load  y1  y2  y3  loss  dx3     dx2                          advance
//   weights                             dw3     dw2     dw1
//   biases                              dbias3  dbias2  dbias1
//   exchange                            totals                   update
class CudaBackend : public NcclStream {
 public:
  explicit CudaBackend(const Options& options)
      : NcclStream(options), matmul_(stream()), weights_matmul_(side_stream(Side::weights)) {}

  void get_traits(Traits* traits) const {
    constexpr unsigned side_for_each_multiprocessor = 64;
    constexpr unsigned longest_side = 4096;
    const unsigned side = std::bit_floor(side_for_each_multiprocessor * gpu().multiprocessors);
    *traits = {.model = gpu().model.c_str(),
               .busy_side = static_cast<int>(std::min(side, longest_side)),
               .usual_precision = gpu().architecture < first_with_tensor_formats ? Precision::fp32 : Precision::bf16};
  }

  // After a failure the backend is never destroyed. Freeing its memory would wait for the GPU without a deadline.
  static void abandon(std::unique_ptr<CudaBackend> backend) { backend.release()->begin_abort(); }

  void allocate(std::size_t bytes, void** memory) {
    check(cudaMalloc(memory, std::max<std::size_t>(bytes, 1)),
          text_of("allocating ", bytes >> 20U, " MiB on the GPU").c_str());
    check(cudaMemsetAsync(*memory, 0, bytes, stream()), "cudaMemsetAsync");
  }

  void allocate_exchanged(std::size_t bytes, void** memory) { allocate(bytes, memory); }

  void allocate_table(std::size_t bytes, void** memory) {
    constexpr std::size_t reserve = std::size_t{1} << 30U;  // NCCL and the graph allocate later.
    std::size_t available = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&available, &total), "cudaMemGetInfo");
    if (bytes == 0 || bytes + reserve <= available) {
      allocate(bytes, memory);
      return;
    }
    auto table = std::make_unique<HostTable>(bytes);
    *memory = table->memory();
    host_tables_[*memory] = std::move(table);
  }

  void seal_table(void* memory, SealedTable* sealed) {
    const auto on_host = host_tables_.find(memory);
    sealed->is_pinned = on_host != host_tables_.end();
    sealed->rows = sealed->is_pinned ? on_host->second->pin() : static_cast<const float*>(memory);
  }

  // These three would wait for the stream without a deadline, so each waits with one first.
  void release(void* memory) {
    synchronize();
    const bool was_on_host = host_tables_.erase(memory) > 0;
    if (!was_on_host) check(cudaFree(memory), "freeing memory");
  }
  void upload(void* to, const void* from, std::size_t bytes) { copy(to, from, bytes); }
  void download(void* to, const void* from, std::size_t bytes) { copy(to, from, bytes); }

  void use_precision(Precision precision) {
    if (precision != Precision::fp32 && gpu().architecture < first_with_tensor_formats)
      throw failure("tf32 and bf16 need sm_", first_with_tensor_formats, " or newer, and this GPU is sm_",
                    gpu().architecture);
    precision_ = precision;
  }

  void round(const float* from, void* to, std::size_t count) {
    check(kernels().round(stream(), from, to, count), "round");
  }

  // A batch overwrites what the side streams may still be reading.
  void load_batch(Batch batch) {
    join();
    check(kernels().load_batch(stream(), batch), "load_batch");
  }
  void embed_forward(Batch batch, Embedding embedding) {
    join();
    check(kernels().embed_forward(stream(), batch, embedding), "embed_forward");
  }
  void embed_backward(Embedding embedding, int rows, int pitch, const void* dy, float* dtables) {
    check(kernels().embed_backward(stream(), embedding, rows, pitch, dy, dtables), "embed_backward");
  }

  void silu_forward(Silu silu, void* values, void* slopes) {
    check(kernels().silu_forward(stream(), silu, values, slopes), "silu_forward");
  }
  void silu_backward(std::size_t count, const void* slopes, void* gradients) {
    check(kernels().multiply_by(stream(), gradients, slopes, count), "silu_backward");
  }

  void dense_forward(DenseShape shape, const void* x, const void* w, const void* bias, void* y, bool relu) {
    matmul_.multiply({.m = shape.rows,
                      .n = shape.outputs,
                      .k = shape.inputs,
                      .precision = precision_,
                      .b_transposed = true,
                      .has_bias = true,
                      .has_relu = relu},
                     x, w, y, bias);
  }

  void dense_backward(DenseShape shape, const void* x, const void* w, DenseGradients gradients) {
    if (gradients.dw != nullptr) find_weight_gradients_aside(shape, x, gradients);
    if (gradients.dbias != nullptr) sum_columns_aside(gradients.dy, gradients.dbias, shape.rows, shape.outputs);
    if (gradients.dx != nullptr) find_input_gradients(shape, x, w, gradients);
  }

  void loss(Loss loss, Outputs outputs, const float* labels, float scale, LossTotals* totals) {
    LossTotals* row_totals = row_totals_.get();
    for (int first = 0; first < outputs.rows; first += loss_rows) {
      Outputs part = outputs;
      part.values = static_cast<char*>(outputs.values) + value_bytes(precision_) * first * outputs.pitch;
      part.rows = std::min(loss_rows, outputs.rows - first);
      join();  // The last launch's row totals may still be being read.
      check(kernels().loss(stream(), loss, part, labels + first, scale, row_totals), "loss");
      check(launch_add_row_totals(fork(Side::exchange), row_totals, part.rows, totals), "add_row_totals");
    }
  }

  void update(Update update) { check(launch_update(stream(), update), "update"); }

  // A bucket's step runs on a side stream, while the main one goes on with the backward pass of earlier layers. It
  // waits for this bucket's gradients, and the join in finish_step keeps the next step behind all buckets.
  void exchange(Update shard, float* gradients) {
    fork(Side::exchange);
    await_gradients();
    reduce_scatter_aside(gradients, shard.count);
    check(launch_update(side_stream(Side::exchange), own_part(shard, gradients, rank())), "update");
    if (shard.rounded == nullptr) {
      all_gather_aside(shard.parameters, shard.count, ncclFloat);
    } else {
      all_gather_aside(shard.rounded, shard.count, ncclBfloat16);
    }
  }

  void finish_step(std::int32_t* cursor) {
    join();
    check(launch_advance(stream(), cursor), "advance");
  }

 private:
  template <class T>
  using Scratch = std::unique_ptr<T, cudaError_t (*)(void*)>;

  template <class T>
  Scratch<T> make_scratch(std::size_t count) {
    void* memory = nullptr;
    allocate(count * sizeof(T), &memory);
    return {static_cast<T*>(memory), cudaFree};
  }

  [[nodiscard]] const Kernels& kernels() const { return kernels_for(precision_); }

  void find_weight_gradients_aside(DenseShape shape, const void* x, const DenseGradients& gradients) {
    fork(Side::weights);
    weights_matmul_.multiply({.m = shape.outputs,
                              .n = shape.inputs,
                              .k = shape.rows,
                              .precision = precision_,
                              .a_transposed = true,
                              .c_is_float = true},
                             gradients.dy, x, gradients.dw);
  }

  void sum_columns_aside(const void* matrix, float* sums, int rows, int width) {
    check(kernels().sum_columns(fork(Side::biases), {matrix, rows, width, sums, biases_partial_sums_.get()}),
          "sum_columns");
  }

  void find_input_gradients(DenseShape shape, const void* x, const void* w, const DenseGradients& gradients) {
    const Product product{.m = shape.rows, .n = shape.inputs, .k = shape.outputs, .precision = precision_};
    const bool has_relu = gradients.earlier_dbias != nullptr;
    // So small a product takes less time than a launch, and Muster's own kernel saves the launch of the mask.
    constexpr int shortest_sum = 64;
    constexpr std::int64_t least_work = 1 << 22;
    const bool is_small = product.k <= shortest_sum && std::int64_t{product.m} * product.n * product.k <= least_work;
    if (has_relu && is_small) {
      check(kernels().multiply(stream(), product, gradients.dy, w, gradients.dx, /*bias=*/nullptr, x), "multiply");
      sum_columns_aside(gradients.dx, gradients.earlier_dbias, shape.rows, shape.inputs);
      return;
    }
    matmul_.multiply(product, gradients.dy, w, gradients.dx);
    if (!has_relu) return;
    const ColumnSums masked{gradients.dx,        shape.rows, shape.inputs, gradients.earlier_dbias,
                            partial_sums_.get(), x,          gradients.dx};
    check(kernels().sum_columns(stream(), masked), "sum_columns");
  }

  void copy(void* to, const void* from, std::size_t bytes) {
    synchronize();
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "cudaMemcpyAsync");
    synchronize();
  }

  Precision precision_ = Precision::fp32;
  Matmul matmul_;
  Matmul weights_matmul_;  // Products that run at the same time need a workspace each.
  Scratch<LossTotals> row_totals_ = make_scratch<LossTotals>(loss_rows);
  Scratch<float> partial_sums_ = make_scratch<float>(most_partial_sums);
  Scratch<float> biases_partial_sums_ = make_scratch<float>(most_partial_sums);  // For the side stream.
  std::map<void*, std::unique_ptr<HostTable>> host_tables_;
};

}  // namespace
}  // namespace muster::backend::cuda

const muster::backend::Table* muster::backend::muster_backend_v1() {
  static constexpr Table table = make_table<cuda::CudaBackend>();
  return &table;
}
