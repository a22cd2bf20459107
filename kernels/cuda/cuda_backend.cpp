#include <algorithm>

#include "cuda/check.hpp"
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
    allocate(cross_entropy_rows * sizeof(LossTotals), &memory);
    row_totals_.reset(memory);
  }

  // Before the members free their memory, which would wait for a collective that may never end.
  ~CudaBackend() { abandon(); }

  void allocate(std::size_t bytes, void** memory) {
    check(cudaMalloc(memory, std::max<std::size_t>(bytes, 1)),
          cat("allocating ", bytes >> 20U, " MiB on the GPU").c_str());
    check(cudaMemsetAsync(*memory, 0, bytes, stream()), "cudaMemsetAsync");
  }

  // These three would wait for the stream without a deadline, so each waits with one first.
  void release(void* memory) {
    synchronize();
    check(cudaFree(memory), "cudaFree");
  }
  void upload(void* to, const void* from, std::size_t bytes) { copy(to, from, bytes, cudaMemcpyHostToDevice); }
  void download(void* to, const void* from, std::size_t bytes) { copy(to, from, bytes, cudaMemcpyDeviceToHost); }

  void gather_rows(float* out, const float* table, const std::int32_t* rows, int count, int width) {
    check(launch_gather_rows(stream(), out, table, rows, count, width), "gather_rows");
  }

  void dense_forward(DenseShape shape, const float* x, const float* w, const float* bias, float* y, bool relu) {
    matmul_.multiply({.m = shape.rows,
                      .n = shape.outputs,
                      .k = shape.inputs,
                      .b_transposed = true,
                      .epilogue = relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS},
                     x, w, y, bias);
  }

  void dense_backward(DenseShape shape, const float* x, const float* w, const float* dy, float* dw, float* dbias,
                      float* dx) {
    matmul_.multiply({.m = shape.outputs, .n = shape.inputs, .k = shape.rows, .a_transposed = true}, dy, x, dw);
    check(launch_sum_columns(stream(), dy, dbias, shape.rows, shape.outputs), "sum_columns");
    if (dx == nullptr) return;
    matmul_.multiply({.m = shape.rows, .n = shape.inputs, .k = shape.outputs}, dy, w, dx);
    check(launch_mask_by_relu(stream(), dx, x, static_cast<std::size_t>(shape.rows) * shape.inputs), "mask_by_relu");
  }

  void cross_entropy(float* logits, const float* labels, int rows, int classes, float scale, LossTotals* totals) {
    for (int first = 0; first < rows; first += cross_entropy_rows) {
      check(launch_cross_entropy(stream(), logits + static_cast<std::size_t>(first) * classes, labels + first,
                                 std::min(cross_entropy_rows, rows - first), classes, scale,
                                 static_cast<LossTotals*>(row_totals_.get()), totals),
            "cross_entropy");
    }
  }

  void adamw(AdamStep step, float* parameters, const float* gradients, float* mean, float* variance,
             std::size_t count) {
    check(launch_adamw(stream(), step, parameters, gradients, mean, variance, count), "adamw");
  }

 private:
  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind direction) {
    synchronize();
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, direction, stream()), "cudaMemcpyAsync");
    synchronize();
  }

  Matmul matmul_;
  std::unique_ptr<void, cudaError_t (*)(void*)> row_totals_{nullptr, cudaFree};
};

}  // namespace
}  // namespace muster::backend::cuda

const muster::backend::Table* muster::backend::muster_backend_v1() {
  static constexpr Table table = make_table<cuda::CudaBackend>();
  return &table;
}
