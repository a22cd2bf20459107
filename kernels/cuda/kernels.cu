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
constexpr unsigned whole_warp = 0xffffffffU;

// Kernels stride over their range, so the grid needs only to fill the largest GPU.
unsigned blocks_for(std::size_t threads) {
  constexpr std::size_t most_blocks = 8192;
  const std::size_t blocks = (threads + block - 1) / block;
  return static_cast<unsigned>(std::clamp<std::size_t>(blocks, 1, most_blocks));
}

unsigned blocks_for_rows(const Batch& batch) { return blocks_for(std::size_t{block} * batch.rows); }

unsigned threads_for_row(const Batch& batch) {
  const int width_in_whole_warps = (batch.width + warp - 1) / warp * warp;
  return std::min(block, width_in_whole_warps);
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
    Value* inputs = static_cast<Value*>(batch.inputs) + std::size_t{1} * row * batch.pitch;
    for (int at = threadIdx.x; at < batch.width; at += blockDim.x) {
      const float input = batch.features == nullptr ? stored[at] : input_of(stored, batch.features[at]);
      inputs[at] = Value(input);
    }
    if (threadIdx.x == 0) batch.labels[row] = stored[batch.stored_width - 1];
  }
}

// The last column whose member `first` is at most `index`.
template <std::int32_t EmbeddedColumn::* first>
__device__ int column_holding(const Embedding& embedding, int index) {
  int low = 0;
  int high = embedding.column_count - 1;
  while (low < high) {
    const int middle = (low + high + 1) / 2;
    if (embedding.columns[middle].*first <= index) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

template <class Value>
__device__ float embedded_value(const EmbeddedColumn& column, float cell, const Value* in_first_row) {
  if (!column.is_number) return float(in_first_row[static_cast<std::size_t>(cell) * column.width]);
  float sum = 0;
  for (int row = 0; row < column.rows; ++row)
    sum += row_weight(column, cell, row) * float(in_first_row[std::size_t{1} * row * column.width]);
  return sum;
}

// One block takes each row, as in load_batch.
template <class Value>
__global__ void embed_forward(Batch batch, Embedding embedding) {
  for (int row = blockIdx.x; row < batch.rows; row += gridDim.x) {
    const float* stored = stored_row(batch, row);
    float* cells = embedding.cells + std::size_t{1} * row * embedding.column_count;
    for (int at = threadIdx.x; at < embedding.column_count; at += blockDim.x) cells[at] = stored[at];
    __syncthreads();
    Value* outputs = static_cast<Value*>(batch.inputs) + std::size_t{1} * row * batch.pitch;
    for (int at = threadIdx.x; at < batch.width; at += blockDim.x) {
      const int index = column_holding<&EmbeddedColumn::first_output>(embedding, at);
      const EmbeddedColumn column = embedding.columns[index];
      const Value* table = static_cast<const Value*>(embedding.tables) + column.first_parameter;
      outputs[at] = Value(embedded_value(column, cells[index], table + (at - column.first_output)));
    }
    if (threadIdx.x != 0) continue;
    batch.labels[row] = stored[batch.stored_width - 1];
    if (batch.step_seeds != nullptr) embedding.row_seeds[row] = row_seed(batch, stored);
  }
}

constexpr int embedded_lanes = 4;           // A block finds that many values of a table's row at a time.
constexpr int most_embedding_groups = 256;  // of one block

// Sums one row of a column's table over the batch, with the whole block. Each group of its threads takes every so
// many rows of the batch, with a thread for each value, and the first group then adds up their partial sums.
template <class Value>
__device__ void sum_table_row(const Embedding& embedding, int index, int table_row, int rows, int pitch,
                              const Value* dy, float* dtables) {
  __shared__ float partial[most_embedding_groups][embedded_lanes];  // NOLINT(modernize-avoid-c-arrays)
  const EmbeddedColumn column = embedding.columns[index];
  const int groups = blockDim.x / embedded_lanes;
  const int group = threadIdx.x / embedded_lanes;
  const int lane = threadIdx.x % embedded_lanes;
  for (int first = 0; first < column.width; first += embedded_lanes) {
    const int within = first + lane;
    float sum = 0;
    for (std::ptrdiff_t row = group; row < rows && within < column.width; row += groups) {
      const float weight = row_weight(column, embedding.cells[row * embedding.column_count + index], table_row);
      if (weight != 0) sum += weight * float(dy[row * pitch + column.first_output + within]);
    }
    partial[group][lane] = sum;
    __syncthreads();
    if (group == 0 && within < column.width) {
      for (int other = 1; other < groups; ++other) sum += partial[other][lane];
      dtables[column.first_parameter + std::size_t{1} * table_row * column.width + within] = sum;
    }
    __syncthreads();
  }
}

// The gradients have been cleared. A column with more categories than the batch has rows leaves most of them at 0, so
// only the batch's own are summed, and the cost does not grow with the table. A category that the batch has twice is
// summed twice, to the same bits.
template <class Value>
__global__ void __launch_bounds__(most_embedding_groups* embedded_lanes)
    embed_backward(Embedding embedding, int rows, int pitch, const Value* dy, float* dtables) {
  const int index = blockIdx.x % embedding.column_count;
  const int blocks_of_column = gridDim.x / embedding.column_count;
  const EmbeddedColumn column = embedding.columns[index];
  const bool goes_by_batch = !column.is_number && column.rows > rows;
  const int tasks = goes_by_batch ? rows : column.rows;
  for (int task = blockIdx.x / embedding.column_count; task < tasks; task += blocks_of_column) {
    int table_row = task;
    if (goes_by_batch)
      table_row = static_cast<int>(embedding.cells[std::size_t{1} * task * embedding.column_count + index]);
    sum_table_row(embedding, index, table_row, rows, pitch, dy, dtables);
  }
}

template <class Value>
__global__ void silu_forward(Silu silu, Value* values, Value* slopes) {
  for (std::size_t at = thread_index(); at < std::size_t{1} * silu.rows * silu.width; at += thread_count()) {
    float factor = 1;
    if (silu.row_seeds != nullptr)
      factor = dropout_factor(silu, silu.row_seeds[at / silu.width], static_cast<int>(at % silu.width));
    auto value = float(values[at]);
    slopes[at] = Value(silu_step(value, factor));
    values[at] = Value(value);
  }
}

template <class Value>
__global__ void multiply_by(Value* __restrict__ values, const Value* __restrict__ factors, std::size_t count) {
  for (std::size_t at = thread_index(); at < count; at += thread_count())
    values[at] = Value(float(values[at]) * float(factors[at]));
}

// c (m x n) = a (m x k) b (k x n), with one thread for each value of c.
template <class Value>
__global__ void multiply_plainly(Product product, const Value* a, const Value* b, void* c, const Value* bias,
                                 const Value* mask) {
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
    if (mask != nullptr) sum = float(mask[at]) > 0 ? sum : 0.0F;
    if (product.c_is_float) {
      static_cast<float*>(c)[at] = sum;
    } else {
      static_cast<Value*>(c)[at] = Value(sum);
    }
  }
}

// Neighbouring values that one instruction loads or stores.
template <class Value, int size>
struct alignas(sizeof(Value) * size) Pack {
  Value values[size];  // NOLINT(modernize-avoid-c-arrays)
};

constexpr int summed_columns = 32;  // of one block
constexpr int summing_groups = 32;

__host__ __device__ int blocks_across(int width) { return (width + summed_columns - 1) / summed_columns; }

// A block takes 32 columns of one slice of the rows, and writes a row of `sums` for that slice. Each group of its
// threads reads those columns from one row at a time, a pack for each thread, so that the group reads neighbouring
// values. The groups share out the slice, and the first group then adds up their partial sums.
template <class Value, int pack_size>
__global__ void __launch_bounds__(summing_groups* summed_columns / pack_size)
    sum_columns(const Value* matrix, const Value* __restrict__ mask, Value* masked, float* sums, int rows, int width) {
  using Packed = Pack<Value, pack_size>;
  constexpr int group_size = summed_columns / pack_size;
  __shared__ float partial[summing_groups][summed_columns];  // NOLINT(modernize-avoid-c-arrays)
  const int slices = gridDim.x / blocks_across(width);
  const int slice = blockIdx.x / blocks_across(width);
  const int group = threadIdx.x / group_size;
  const int within = threadIdx.x % group_size * pack_size;
  const int column = blockIdx.x % blocks_across(width) * summed_columns + within;
  Pack<float, pack_size> own{};
  // A thread past the last column may not return yet, since all must reach the barrier below.
  for (int row = slice * summing_groups + group; row < rows && column < width; row += slices * summing_groups) {
    const std::size_t offset = std::size_t{1} * row * width + column;
    Packed pack = *reinterpret_cast<const Packed*>(matrix + offset);
    if (mask != nullptr) {
      const Packed signs = *reinterpret_cast<const Packed*>(mask + offset);
      for (int at = 0; at < pack_size; ++at)
        pack.values[at] = float(signs.values[at]) > 0 ? pack.values[at] : Value(0.0F);
      *reinterpret_cast<Packed*>(masked + offset) = pack;
    }
    for (int at = 0; at < pack_size; ++at) own.values[at] += float(pack.values[at]);
  }
  for (int at = 0; at < pack_size; ++at) partial[group][within + at] = own.values[at];
  __syncthreads();
  if (group != 0 || column >= width) return;
  for (int at = 0; at < pack_size; ++at) {
    for (int other = 1; other < summing_groups; ++other) own.values[at] += partial[other][within + at];
    sums[std::size_t{1} * slice * width + column + at] = own.values[at];
  }
}

// One warp takes each row. It writes the row's totals, and replaces the logits by `scale` times their gradient.
template <class Value>
__global__ void cross_entropy(Outputs outputs, const float* labels, float scale, LossTotals* row_totals) {
  const std::size_t row = thread_index() / warp;
  const int lane = threadIdx.x % warp;
  if (row >= static_cast<std::size_t>(outputs.rows)) return;
  Value* logits = static_cast<Value*>(outputs.values) + row * outputs.pitch;
  const int classes = outputs.width;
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
__global__ void squared_error(Outputs outputs, const float* labels, float scale, LossTotals* row_totals) {
  for (std::size_t row = thread_index(); row < static_cast<std::size_t>(outputs.rows); row += thread_count()) {
    Value& stored = static_cast<Value*>(outputs.values)[row * outputs.pitch];
    auto output = float(stored);
    const float loss = squared_error_step(output, labels[row], scale);
    row_totals[row] = {loss, 0};
    stored = Value(output);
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

// The pointers may overlap for all that the compiler knows, so a load after a store would wait for it. With all loads
// first, a thread goes to memory once.
__global__ void update_parameters(Update update) {
  const Rates rates = rates_in(update);
  const bool is_sgd = update.rule.is_sgd;
  for (std::size_t at = thread_index(); at < update.count; at += thread_count()) {
    const float gradient = update.gradients[at];
    float parameter = update.parameters[at];
    float mean = update.mean[at];
    float variance = is_sgd ? 0 : update.variance[at];
    if (is_sgd) {
      sgd_update(update.rule, rates, gradient, parameter, mean);
    } else {
      adamw_update(update.rule, rates, gradient, parameter, mean, variance);
      update.variance[at] = variance;
    }
    update.mean[at] = mean;
    update.parameters[at] = parameter;
    if (update.rounded != nullptr) static_cast<__nv_bfloat16*>(update.rounded)[at] = __nv_bfloat16(parameter);
  }
}

__global__ void advance(std::int32_t* cursor) { ++*cursor; }

// Every matrix begins an allocation, so its rows are aligned if their width is.
template <class Value>
cudaError_t launch_column_sums(cudaStream_t stream, const ColumnSums& task, int slices, float* sums) {
  constexpr int widest_pack = 16 / sizeof(Value);
  const bool is_aligned = task.width % widest_pack == 0;
  const auto kernel = is_aligned ? sum_columns<Value, widest_pack> : sum_columns<Value, 1>;
  const unsigned threads = summing_groups * summed_columns / (is_aligned ? widest_pack : 1);
  return launch(kernel, blocks_across(task.width) * slices, threads, stream, static_cast<const Value*>(task.matrix),
                static_cast<const Value*>(task.mask), static_cast<Value*>(task.masked), sums, task.rows, task.width);
}

template <class Value>
struct Launchers {
  static cudaError_t round(cudaStream_t stream, const float* from, void* to, std::size_t count) {
    return launch(round_values<Value>, blocks_for(count), block, stream, from, static_cast<Value*>(to), count);
  }
  static cudaError_t load(cudaStream_t stream, const Batch& batch) {
    return launch(load_batch<Value>, blocks_for_rows(batch), threads_for_row(batch), stream, batch);
  }
  static cudaError_t embed(cudaStream_t stream, const Batch& batch, const Embedding& embedding) {
    return launch(embed_forward<Value>, blocks_for_rows(batch), threads_for_row(batch), stream, batch, embedding);
  }
  static cudaError_t embed_back(cudaStream_t stream, const Embedding& embedding, int rows, int pitch, const void* dy,
                                float* dtables) {
    constexpr int rows_of_a_group = 16;
    constexpr int most_blocks = 8192;
    const cudaError_t error = cudaMemsetAsync(dtables, 0, sizeof(float) * embedding.parameter_count, stream);
    if (error != cudaSuccess) return error;
    const int groups = std::clamp(rows / rows_of_a_group, 1, most_embedding_groups);
    const int blocks_of_column = std::max(1, std::min(rows, most_blocks / embedding.column_count));
    return launch(embed_backward<Value>, embedding.column_count * blocks_of_column, groups * embedded_lanes, stream,
                  embedding, rows, pitch, static_cast<const Value*>(dy), dtables);
  }
  static cudaError_t activate(cudaStream_t stream, const Silu& silu, void* values, void* slopes) {
    return launch(silu_forward<Value>, blocks_for(std::size_t{1} * silu.rows * silu.width), block, stream, silu,
                  static_cast<Value*>(values), static_cast<Value*>(slopes));
  }
  static cudaError_t scale_by(cudaStream_t stream, void* values, const void* factors, std::size_t count) {
    return launch(multiply_by<Value>, blocks_for(count), block, stream, static_cast<Value*>(values),
                  static_cast<const Value*>(factors), count);
  }
  static cudaError_t multiply(cudaStream_t stream, const Product& product, const void* a, const void* b, void* c,
                              const void* bias, const void* mask) {
    return launch(multiply_plainly<Value>, blocks_for(std::size_t{1} * product.m * product.n), block, stream, product,
                  static_cast<const Value*>(a), static_cast<const Value*>(b), c, static_cast<const Value*>(bias),
                  static_cast<const Value*>(mask));
  }
  // One block for each 32 columns would leave most of the GPU idle, and each thread would wait for memory hundreds of
  // times in turn. So a tall matrix is summed in slices, and a second launch sums the slices' sums.
  static cudaError_t sum(cudaStream_t stream, const ColumnSums& task) {
    constexpr int fewest_rows_of_a_slice = 256;
    const int slices = std::min(task.rows / fewest_rows_of_a_slice, most_partial_sums / task.width);
    if (slices < 2) return launch_column_sums<Value>(stream, task, /*slices=*/1, task.sums);
    const cudaError_t error = launch_column_sums<Value>(stream, task, slices, task.partial_sums);
    if (error != cudaSuccess) return error;
    return launch_column_sums<float>(stream, {task.partial_sums, slices, task.width}, /*slices=*/1, task.sums);
  }
  static cudaError_t loss(cudaStream_t stream, Loss kind, const Outputs& outputs, const float* labels, float scale,
                          LossTotals* row_totals) {
    if (kind == Loss::squared_error)
      return launch(squared_error<Value>, blocks_for(outputs.rows), block, stream, outputs, labels, scale, row_totals);
    const unsigned blocks = (outputs.rows + warps_per_block - 1) / warps_per_block;
    return launch(cross_entropy<Value>, blocks, block, stream, outputs, labels, scale, row_totals);
  }
};

template <class Value, class Of = Launchers<Value>>
constexpr Kernels kernels = {Of::round,    Of::load,     Of::embed, Of::embed_back, Of::activate,
                             Of::scale_by, Of::multiply, Of::sum,   Of::loss};

}  // namespace

const Kernels& kernels_for(Precision precision) {
  return precision == Precision::bf16 ? kernels<__nv_bfloat16> : kernels<float>;
}

cudaError_t launch_add_row_totals(cudaStream_t stream, const LossTotals* row_totals, int rows, LossTotals* totals) {
  return launch(add_row_totals, 1, block, stream, row_totals, rows, totals);
}

cudaError_t launch_update(cudaStream_t stream, const Update& update) {
  return launch(update_parameters, blocks_for(update.count), block, stream, update);
}

cudaError_t launch_advance(cudaStream_t stream, std::int32_t* cursor) { return launch(advance, 1, 1, stream, cursor); }

}  // namespace muster::backend::cuda
