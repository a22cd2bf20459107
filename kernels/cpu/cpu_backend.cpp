#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <cstring>
#include <new>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "cpu/loops.hpp"
#include "cpu/mpi_collectives.hpp"
#include "make_table.hpp"
#include "muster/error.hpp"

namespace muster::backend::cpu {
namespace {

constexpr std::align_val_t cache_line{64};

// Adam's moments decay into the denormal range, where arithmetic is many times slower.
void flush_denormals_on_all_threads() {
#ifdef __x86_64__
#pragma omp parallel
  {
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
  }
#endif
}

// Calls work(first, count) on fixed blocks of `items`, on all threads if there is enough to pay for waking them.
void in_blocks(std::size_t items, std::size_t item_size, const auto& work) {
  constexpr std::size_t values_per_block = 32768;
  const std::size_t block = std::max<std::size_t>(1, values_per_block / item_size);
#pragma omp parallel for schedule(static) if (items > block)
  for (std::size_t first = 0; first < items; first += block) work(first, std::min(block, items - first));
}

// c (m x n) = a (m x k) b (k x n), row-major. 'T' marks an operand that is stored transposed.
void multiply(char a_form, char b_form, int m, int n, int k, const float* a, const float* b, float* c) {
  if (m == 0 || k == 0) {
    std::fill_n(c, static_cast<std::size_t>(m) * n, 0.0F);
  } else if (dnnl_sgemm(a_form, b_form, m, n, k, 1, a, a_form == 'T' ? m : k, b, b_form == 'T' ? k : n, 0, c, n) !=
             dnnl_success) {
    throw failure("oneDNN could not multiply ", m, " x ", k, " by ", k, " x ", n);
  }
}

class CpuBackend : public MpiCollectives {
 public:
  explicit CpuBackend(const Options& options)
      : MpiCollectives(options),
        description_(cat(instruction_set(), ", ", options.threads, options.threads == 1 ? " thread" : " threads")) {
    omp_set_num_threads(options.threads);
    flush_denormals_on_all_threads();
  }

  [[nodiscard]] const std::string& description() const { return description_; }

  static void allocate(std::size_t bytes, void** memory) {
    *memory = ::operator new(bytes, cache_line, std::nothrow);
    if (*memory == nullptr) throw failure("out of memory: cannot allocate ", bytes >> 20U, " MiB");
    std::memset(*memory, 0, bytes);
  }
  static void release(void* memory) { ::operator delete(memory, cache_line); }
  static void upload(void* to, const void* from, std::size_t bytes) {
    std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
  }
  static void download(void* to, const void* from, std::size_t bytes) { upload(to, from, bytes); }

  static void gather_rows(float* out, const float* table, const std::int32_t* rows, int count, int width) {
    const auto size = static_cast<std::size_t>(width);
    in_blocks(count, size, [=](std::size_t first, std::size_t block) {
      for (std::size_t at = first; at < first + block; ++at)
        std::copy_n(table + rows[at] * size, size, out + at * size);
    });
  }

  static void dense_forward(DenseShape shape, const float* x, const float* w, const float* bias, float* y, bool relu) {
    multiply('N', 'T', shape.rows, shape.outputs, shape.inputs, x, w, y);
    in_blocks(shape.rows, shape.outputs, [=](std::size_t first, std::size_t rows) {
      add_bias(y + first * shape.outputs, bias, static_cast<int>(rows), shape.outputs, relu);
    });
  }

  static void dense_backward(DenseShape shape, const float* x, const float* w, const float* dy, float* dw, float* dbias,
                             float* dx) {
    multiply('T', 'N', shape.outputs, shape.inputs, shape.rows, dy, x, dw);
    sum_columns(dy, dbias, shape.rows, shape.outputs);
    if (dx == nullptr) return;
    multiply('N', 'N', shape.rows, shape.inputs, shape.outputs, dy, w, dx);
    in_blocks(static_cast<std::size_t>(shape.rows) * shape.inputs, 1,
              [=](std::size_t first, std::size_t count) { mask_by_relu(dx + first, x + first, count); });
  }

  static void cross_entropy(float* logits, const float* labels, int rows, int classes, float scale,
                            LossTotals* totals) {
    const LossTotals batch = cpu::cross_entropy(logits, labels, rows, classes, scale);
    totals->loss += batch.loss;
    totals->correct += batch.correct;
  }

  static void adamw(AdamStep step, float* parameters, const float* gradients, float* mean, float* variance,
                    std::size_t count) {
    in_blocks(count, 1, [=](std::size_t first, std::size_t block) {
      cpu::adamw(step, parameters + first, gradients + first, mean + first, variance + first, block);
    });
  }

 private:
  std::string description_;
};

}  // namespace
}  // namespace muster::backend::cpu

const muster::backend::Table* muster::backend::muster_backend_v1() {
  static constexpr Table table = make_table<cpu::CpuBackend>();
  return &table;
}
