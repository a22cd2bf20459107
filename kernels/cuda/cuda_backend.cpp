#include <algorithm>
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

class CudaBackend : public NcclStream {
 public:
  explicit CudaBackend(const Options& options) : NcclStream(options), matmul_(stream()) {
    void* memory = nullptr;
    allocate(loss_rows * sizeof(LossTotals), &memory);
    row_totals_.reset(memory);
  }

  // After a failure the backend is never destroyed. Freeing its memory would wait for the GPU without a deadline.
  static void abandon(std::unique_ptr<CudaBackend> backend) { backend.release()->begin_abort(); }

  void allocate(std::size_t bytes, void** memory) {
    check(cudaMalloc(memory, std::max<std::size_t>(bytes, 1)),
          text_of("allocating ", bytes >> 20U, " MiB on the GPU").c_str());
    check(cudaMemsetAsync(*memory, 0, bytes, stream()), "cudaMemsetAsync");
  }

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
    constexpr int first_with_tensor_formats = 80;
    if (precision != Precision::fp32 && architecture() < first_with_tensor_formats)
      throw failure("tf32 and bf16 need sm_", first_with_tensor_formats, " or newer, and this GPU is sm_",
                    architecture());
    precision_ = precision;
  }

  void round(const float* from, void* to, std::size_t count) {
    check(kernels().round(stream(), from, to, count), "round");
  }
  void load_batch(Batch batch) { check(kernels().load_batch(stream(), batch), "load_batch"); }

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

  void dense_backward(DenseShape shape, const void* x, const void* w, const void* dy, float* dw, float* dbias,
                      void* dx) {
    matmul_.multiply({.m = shape.outputs,
                      .n = shape.inputs,
                      .k = shape.rows,
                      .precision = precision_,
                      .a_transposed = true,
                      .c_is_float = true},
                     dy, x, dw);
    check(kernels().sum_columns(stream(), dy, dbias, shape.rows, shape.outputs), "sum_columns");
    if (dx == nullptr) return;
    matmul_.multiply({.m = shape.rows, .n = shape.inputs, .k = shape.outputs, .precision = precision_}, dy, w, dx);
    check(kernels().mask_by_relu(stream(), dx, x, static_cast<std::size_t>(shape.rows) * shape.inputs), "mask_by_relu");
  }

  void loss(Loss loss, void* outputs, const float* labels, int rows, int width, float scale, LossTotals* totals) {
    for (int first = 0; first < rows; first += loss_rows) {
      check(kernels().loss(stream(), loss, static_cast<char*>(outputs) + value_bytes(precision_) * first * width,
                           labels + first, std::min(loss_rows, rows - first), width, scale,
                           static_cast<LossTotals*>(row_totals_.get()), totals),
            "loss");
    }
  }

  void update(Update update) { check(launch_update(stream(), update), "update"); }

  // A bucket's step runs on the side stream, while the main one goes on with the backward pass of earlier layers. The
  // fork makes it wait for this bucket's gradients, and the join in finish_step keeps the next step behind all buckets.
  void exchange(Update shard, float* gradients) {
    fork();
    reduce_scatter_aside(gradients, shard.count);
    check(launch_update(side_stream(), own_part(shard, gradients, rank())), "update");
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
  [[nodiscard]] const Kernels& kernels() const { return kernels_for(precision_); }

  void copy(void* to, const void* from, std::size_t bytes) {
    synchronize();
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "cudaMemcpyAsync");
    synchronize();
  }

  Precision precision_ = Precision::fp32;
  Matmul matmul_;
  std::unique_ptr<void, cudaError_t (*)(void*)> row_totals_{nullptr, cudaFree};
  std::map<void*, std::unique_ptr<HostTable>> host_tables_;
};

}  // namespace
}  // namespace muster::backend::cuda

const muster::backend::Table* muster::backend::muster_backend_v1() {
  static constexpr Table table = make_table<cuda::CudaBackend>();
  return &table;
}
