// The GPU's kernels, above the functions that launch them. `Value` is the type of the layers' values: float or bf16.
// Arithmetic is always in float. No kernel uses atomics, so sums have a fixed order and results repeat exactly.
#include <cuda_bf16.h>

#include <algorithm>

#include "arithmetic.hpp"
#include "cuda/kernels.hpp"

namespace muster::backend::cuda {
namespace {

constexpr int warp = 32;
constexpr int block = 256;
constexpr int warps_per_block = block / warp;
constexpr int summing_warps = 32;
constexpr unsigned whole_warp = 0xffffffffU;

// Kernels stride over their range, so the grid needs only to fill the largest GPU.
unsigned blocks_for(std::size_t threads) {
  constexpr std::size_t most_blocks = 8192;
  const std::size_t blocks = (threads + block - 1) / block;
  return static_cast<unsigned>(std::clamp<std::size_t>(blocks, 1, most_blocks));
}

// The tests' stand-in for a GPU compiles this file without nvcc, and supplies its own launch().
#ifdef __CUDACC__
template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, cudaStream_t stream,
                   Arguments... arguments) {
  kernel<<<blocks, threads, 0, stream>>>(arguments...);
  return cudaGetLastError();
}
#endif

__device__ std::size_t thread_index() { return std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ std::size_t thread_count() { return std::size_t{gridDim.x} * blockDim.x; }

// Combines the values of a warp's 32 lanes, and gives every lane the result. Each lane combines its value with that of
// the lane 16 away, then 8, 4, 2 and 1 away.
template <class T, class Combine>
__device__ T across_warp(T value, Combine combine) {
  for (int distance = warp / 2; distance > 0; distance /= 2) {
    const T other = __shfl_xor_sync(whole_warp, value, distance);
    value = combine(value, other);
  }
  return value;
}

template <class Value>
__global__ void round_values(const float* from, Value* to, std::size_t count) {
  for (std::size_t at = thread_index(); at < count; at += thread_count()) to[at] = Value(from[at]);
}

// One block takes each row, so that a table in host memory is read over the bus in whole cache lines.
template <class Value>
__global__ void load_batch(Batch batch) {
  for (int row = blockIdx.x; row < batch.rows; row += gridDim.x) {
    const float* stored = stored_row(batch, row);
    Value* inputs = static_cast<Value*>(batch.inputs) + std::size_t{1} * row * batch.width;
    for (int at = threadIdx.x; at < batch.width; at += blockDim.x) {
      const float input = batch.features == nullptr ? stored[at] : input_of(stored, batch.features[at]);
      inputs[at] = Value(input);
    }
    if (threadIdx.x == 0) batch.labels[row] = stored[batch.stored_width - 1];
  }
}

// c (m x n) = a (m x k) b (k x n), with one thread for each value of c.
template <class Value>
__global__ void multiply_plainly(Product product, const Value* a, const Value* b, void* c, const Value* bias) {
  const std::size_t m = product.m;
  const std::size_t n = product.n;
  const std::size_t k = product.k;
  for (std::size_t at = thread_index(); at < m * n; at += thread_count()) {
    const std::size_t row = at / n;
    const std::size_t column = at % n;
    float sum = 0;
    for (std::size_t inner = 0; inner < k; ++inner) {
      const Value left = a[product.a_transposed ? inner * m + row : row * k + inner];
      const Value right = b[product.b_transposed ? column * k + inner : inner * n + column];
      sum += float(left) * float(right);
    }
    if (product.has_bias) sum += float(bias[column]);
    if (product.has_relu && sum < 0) sum = 0;
    if (product.c_is_float) {
      static_cast<float*>(c)[at] = sum;
    } else {
      static_cast<Value*>(c)[at] = Value(sum);
    }
  }
}

// A block takes 32 columns, one for each lane, so that a warp reads neighbouring values. Its warps share out the rows,
// and the first warp then adds up their partial sums.
template <class Value>
__global__ void __launch_bounds__(summing_warps* warp)
    sum_columns(const Value* __restrict__ matrix, float* sums, int rows, int width) {
  __shared__ float partial[summing_warps][warp];  // NOLINT(modernize-avoid-c-arrays)
  const int lane = threadIdx.x % warp;
  const int group = threadIdx.x / warp;
  const int column = blockIdx.x * warp + lane;
  float sum = 0;
  // A thread past the last column may not return yet, since all must reach the barrier below.
  if (column < width) {
    for (int row = group; row < rows; row += summing_warps) sum += float(matrix[std::size_t{1} * row * width + column]);
  }
  partial[group][lane] = sum;
  __syncthreads();
  if (group != 0 || column >= width) return;
  for (int other = 1; other < summing_warps; ++other) sum += partial[other][lane];
  sums[column] = sum;
}

template <class Value>
__global__ void mask_by_relu(Value* __restrict__ gradient, const Value* __restrict__ activation, std::size_t count) {
  for (std::size_t at = thread_index(); at < count; at += thread_count())
    gradient[at] = float(activation[at]) > 0 ? gradient[at] : Value(0.0F);
}

// One warp takes each row. It writes the row's totals, and replaces the logits by `scale` times their gradient.
template <class Value>
__global__ void cross_entropy(Value* logits, const float* labels, int rows, int classes, float scale,
                              LossTotals* row_totals) {
  const std::size_t row = thread_index() / warp;
  const int lane = threadIdx.x % warp;
  if (row >= static_cast<std::size_t>(rows)) return;
  logits += row * classes;
  const int label = static_cast<int>(labels[row]);
  const auto label_logit = float(logits[label]);

  float largest = -INFINITY;
  for (int at = lane; at < classes; at += warp) largest = fmaxf(largest, float(logits[at]));
  largest = across_warp(largest, [](float a, float b) { return fmaxf(a, b); });
  int predicted = classes;  // Of equal logits, the first is the prediction.
  float sum = 0;
  for (int at = lane; at < classes; at += warp) {
    if (float(logits[at]) == largest && at < predicted) predicted = at;
    sum += exp_of_negative(float(logits[at]) - largest);
  }
  predicted = across_warp(predicted, [](int a, int b) { return a < b ? a : b; });
  sum = across_warp(sum, [](float a, float b) { return a + b; });

  __syncwarp();  // Every lane must have read the label's logit before one overwrites it.
  for (int at = lane; at < classes; at += warp) {
    const float exponential = exp_of_negative(float(logits[at]) - largest);
    logits[at] = Value(logit_gradient(exponential, sum, at == label, scale));
  }
  if (lane == 0) {
    row_totals[row].loss = cross_entropy_of(label_logit, largest, sum);
    row_totals[row].correct = predicted == label ? 1.0 : 0.0;
  }
}

template <class Value>
__global__ void squared_error(Value* outputs, const float* labels, int rows, float scale, LossTotals* row_totals) {
  for (std::size_t row = thread_index(); row < static_cast<std::size_t>(rows); row += thread_count()) {
    auto output = float(outputs[row]);
    const float loss = squared_error_step(output, labels[row], scale);
    row_totals[row] = {loss, 0};
    outputs[row] = Value(output);
  }
}

// This runs as a single block, which can sum the rows in a fixed order.
__global__ void add_row_totals(const LossTotals* row_totals, int rows, LossTotals* totals) {
  __shared__ LossTotals partial[warps_per_block];  // NOLINT(modernize-avoid-c-arrays)
  const auto add = [](double a, double b) { return a + b; };
  LossTotals own{};
  for (int row = threadIdx.x; row < rows; row += block) {
    own.loss += row_totals[row].loss;
    own.correct += row_totals[row].correct;
  }
  own.loss = across_warp(own.loss, add);
  own.correct = across_warp(own.correct, add);
  if (threadIdx.x % warp == 0) partial[threadIdx.x / warp] = own;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (const LossTotals& part : partial) {
    totals->loss += part.loss;
    totals->correct += part.correct;
  }
}

__global__ void update_parameters(Update update) {
  const Rates rates = rates_in(update);
  for (std::size_t at = thread_index(); at < update.count; at += thread_count()) {
    float parameter = update.parameters[at];
    if (update.rule.is_sgd) {
      sgd_update(update.rule, rates, update.gradients[at], parameter, update.mean[at]);
    } else {
      adamw_update(update.rule, rates, update.gradients[at], parameter, update.mean[at], update.variance[at]);
    }
    update.parameters[at] = parameter;
    if (update.rounded != nullptr) static_cast<__nv_bfloat16*>(update.rounded)[at] = __nv_bfloat16(parameter);
  }
}

__global__ void advance(std::int32_t* cursor) { ++*cursor; }

template <class Value>
struct Launchers {
  static cudaError_t round(cudaStream_t stream, const float* from, void* to, std::size_t count) {
    return launch(round_values<Value>, blocks_for(count), block, stream, from, static_cast<Value*>(to), count);
  }
  static cudaError_t load(cudaStream_t stream, const Batch& batch) {
    const int width_in_whole_warps = (batch.width + warp - 1) / warp * warp;
    const unsigned threads = std::min(block, width_in_whole_warps);
    return launch(load_batch<Value>, blocks_for(std::size_t{block} * batch.rows), threads, stream, batch);
  }
  static cudaError_t multiply(cudaStream_t stream, const Product& product, const void* a, const void* b, void* c,
                              const void* bias) {
    return launch(multiply_plainly<Value>, blocks_for(std::size_t{1} * product.m * product.n), block, stream, product,
                  static_cast<const Value*>(a), static_cast<const Value*>(b), c, static_cast<const Value*>(bias));
  }
  static cudaError_t sum(cudaStream_t stream, const void* matrix, float* sums, int rows, int width) {
    return launch(sum_columns<Value>, (width + warp - 1) / warp, summing_warps * warp, stream,
                  static_cast<const Value*>(matrix), sums, rows, width);
  }
  static cudaError_t mask(cudaStream_t stream, void* gradient, const void* activation, std::size_t count) {
    return launch(mask_by_relu<Value>, blocks_for(count), block, stream, static_cast<Value*>(gradient),
                  static_cast<const Value*>(activation), count);
  }
  static cudaError_t loss(cudaStream_t stream, Loss kind, void* outputs, const float* labels, int rows, int width,
                          float scale, LossTotals* row_totals, LossTotals* totals) {
    auto* values = static_cast<Value*>(outputs);
    cudaError_t result = cudaSuccess;
    if (kind == Loss::squared_error) {
      result = launch(squared_error<Value>, blocks_for(rows), block, stream, values, labels, rows, scale, row_totals);
    } else {
      const unsigned blocks = (rows + warps_per_block - 1) / warps_per_block;
      result = launch(cross_entropy<Value>, blocks, block, stream, values, labels, rows, width, scale, row_totals);
    }
    if (result != cudaSuccess) return result;
    return launch(add_row_totals, 1, block, stream, row_totals, rows, totals);
  }
};

template <class Value, class Of = Launchers<Value>>
constexpr Kernels kernels = {Of::round, Of::load, Of::multiply, Of::sum, Of::mask, Of::loss};

}  // namespace

const Kernels& kernels_for(Precision precision) {
  return precision == Precision::bf16 ? kernels<__nv_bfloat16> : kernels<float>;
}

cudaError_t launch_update(cudaStream_t stream, const Update& update) {
  return launch(update_parameters, blocks_for(update.count), block, stream, update);
}

cudaError_t launch_advance(cudaStream_t stream, std::int32_t* cursor) { return launch(advance, 1, 1, stream, cursor); }

}  // namespace muster::backend::cuda
