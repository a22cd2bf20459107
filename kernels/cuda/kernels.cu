#include "cuda/kernels.hpp"

#include <algorithm>

#include "arithmetic.hpp"

namespace muster::backend::cuda {
namespace {

constexpr int warp = 32;
constexpr int block = 256;
constexpr int warps_per_block = block / warp;
constexpr unsigned whole_warp = 0xffffffffU;

// Kernels stride over their range, so the grid needs only to fill the largest GPU.
unsigned blocks_for(std::size_t threads) {
  return static_cast<unsigned>(std::clamp<std::size_t>((threads + block - 1) / block, 1, 8192));
}

__device__ std::size_t thread_index() { return std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ std::size_t thread_count() { return std::size_t{gridDim.x} * blockDim.x; }

// Every lane gets the result.
template <class T, class Combine>
__device__ T across_warp(T value, Combine combine) {
  for (int distance = warp / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(whole_warp, value, distance));
  return value;
}

__global__ void gather_rows(float* out, const float* table, const std::int32_t* rows, std::size_t count,
                            std::size_t width) {
  for (std::size_t at = thread_index(); at < count * width; at += thread_count())
    out[at] = table[rows[at / width] * width + at % width];
}

// A block takes 32 columns. Its warps share the rows, so that each read is of neighbouring values.
__global__ void sum_columns(const float* matrix, float* sums, int rows, int width) {
  __shared__ float partial[warps_per_block][warp];
  const int lane = threadIdx.x % warp;
  const int group = threadIdx.x / warp;
  const int column = blockIdx.x * warp + lane;
  float sum = 0;
  for (int row = group; row < rows && column < width; row += warps_per_block)
    sum += matrix[std::size_t{1} * row * width + column];
  partial[group][lane] = sum;
  __syncthreads();
  if (group != 0 || column >= width) return;
  for (int other = 1; other < warps_per_block; ++other) sum += partial[other][lane];
  sums[column] = sum;
}

__global__ void mask_by_relu(float* gradient, const float* activation, std::size_t count) {
  for (std::size_t at = thread_index(); at < count; at += thread_count())
    gradient[at] = activation[at] > 0 ? gradient[at] : 0.0F;
}

// A warp for each row.
__global__ void cross_entropy(float* logits, const float* labels, int rows, int classes, float scale,
                              LossTotals* row_totals) {
  const std::size_t row = thread_index() / warp;
  const int lane = threadIdx.x % warp;
  if (row >= static_cast<std::size_t>(rows)) return;
  logits += row * classes;
  const int label = static_cast<int>(labels[row]);
  const float label_logit = logits[label];

  float largest = -INFINITY;
  for (int at = lane; at < classes; at += warp) largest = fmaxf(largest, logits[at]);
  largest = across_warp(largest, [](float a, float b) { return fmaxf(a, b); });
  int predicted = classes;  // Of equal logits, the first.
  float sum = 0;
  for (int at = lane; at < classes; at += warp) {
    if (logits[at] == largest) predicted = min(predicted, at);
    sum += exp_of_negative(logits[at] - largest);
  }
  predicted = across_warp(predicted, [](int a, int b) { return min(a, b); });
  sum = across_warp(sum, [](float a, float b) { return a + b; });

  __syncwarp();  // Every lane has read the label's logit before one overwrites it.
  for (int at = lane; at < classes; at += warp) {
    logits[at] = logit_gradient(exp_of_negative(logits[at] - largest), sum, at == label, scale);
  }
  if (lane == 0) row_totals[row] = {cross_entropy_of(label_logit, largest, sum), predicted == label ? 1.0 : 0.0};
}

// One block.
__global__ void add_row_totals(const LossTotals* row_totals, int rows, LossTotals* totals) {
  __shared__ LossTotals partial[warps_per_block];
  const auto add = [](double a, double b) { return a + b; };
  LossTotals own{};
  for (int row = threadIdx.x; row < rows; row += block)
    own = {own.loss + row_totals[row].loss, own.correct + row_totals[row].correct};
  own = {across_warp(own.loss, add), across_warp(own.correct, add)};
  if (threadIdx.x % warp == 0) partial[threadIdx.x / warp] = own;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (const LossTotals& part : partial) *totals = {totals->loss + part.loss, totals->correct + part.correct};
}

__global__ void adamw(AdamStep step, float* __restrict__ parameters, const float* __restrict__ gradients,
                      float* __restrict__ mean, float* __restrict__ variance, std::size_t count) {
  for (std::size_t at = thread_index(); at < count; at += thread_count())
    adamw_update(step, gradients[at], parameters[at], mean[at], variance[at]);
}

}  // namespace

cudaError_t launch_gather_rows(cudaStream_t stream, float* out, const float* table, const std::int32_t* rows, int count,
                               int width) {
  gather_rows<<<blocks_for(std::size_t{1} * count * width), block, 0, stream>>>(out, table, rows, count, width);
  return cudaGetLastError();
}

cudaError_t launch_sum_columns(cudaStream_t stream, const float* matrix, float* sums, int rows, int width) {
  sum_columns<<<(width + warp - 1) / warp, block, 0, stream>>>(matrix, sums, rows, width);
  return cudaGetLastError();
}

cudaError_t launch_mask_by_relu(cudaStream_t stream, float* gradient, const float* activation, std::size_t count) {
  mask_by_relu<<<blocks_for(count), block, 0, stream>>>(gradient, activation, count);
  return cudaGetLastError();
}

cudaError_t launch_cross_entropy(cudaStream_t stream, float* logits, const float* labels, int rows, int classes,
                                 float scale, LossTotals* row_totals, LossTotals* totals) {
  cross_entropy<<<(rows + warps_per_block - 1) / warps_per_block, block, 0, stream>>>(logits, labels, rows, classes,
                                                                                      scale, row_totals);
  add_row_totals<<<1, block, 0, stream>>>(row_totals, rows, totals);
  return cudaGetLastError();
}

cudaError_t launch_adamw(cudaStream_t stream, AdamStep step, float* parameters, const float* gradients, float* mean,
                         float* variance, std::size_t count) {
  adamw<<<blocks_for(count), block, 0, stream>>>(step, parameters, gradients, mean, variance, count);
  return cudaGetLastError();
}

}  // namespace muster::backend::cuda
