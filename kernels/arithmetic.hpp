// The arithmetic of the batches, the layers, the losses and the optimizers, written once for the CPU and the GPU.
#pragma once

#include <cmath>
#include <cstring>

#include "backend.hpp"

#ifdef __CUDACC__
#define MUSTER_KERNEL_MATH __host__ __device__ __forceinline__
#else
#define MUSTER_KERNEL_MATH inline __attribute__((always_inline))
#endif

namespace muster::backend {

/// e^x for x <= 0, with a relative error of about 1e-7. Unlike libm's it has no branch, so loops over it vectorise.
///
/// It splits x into n ln 2 + r, where n is whole and |r| <= ln 2 / 2, so that e^x = 2^n e^r. For x = -3, n is -4 and r
/// is -0.227. So small an r needs only eight terms of the Taylor series, and 2^n is a float whose exponent is n.
MUSTER_KERNEL_MATH float exp_of_negative(float x) {
  constexpr float smallest = -87.0F;  // Below this, the result would not be a normal float.
  constexpr float log2_of_e = 1.44269504F;
  // ln 2 is the first of these minus the second. The first has so few bits that multiplying it by n is exact.
  constexpr float ln2_coarse = 0.693359375F;
  constexpr float ln2_excess = 2.12194440e-4F;
  // Floats near 1.5 * 2^23 are one apart, so adding that rounds to a whole number, and leaves it in the low bits.
  constexpr float rounder = 12582912.0F;
  constexpr std::uint32_t exponent_bias = 127;
  constexpr std::uint32_t mantissa_bits = 23;

  x = x < smallest ? smallest : x;  // Unlike fmaxf, this lets NaN through.
  const float shifted = x * log2_of_e + rounder;
  const float n = shifted - rounder;
  const float r = x - n * ln2_coarse + n * ln2_excess;

  float series = 1.0F / 720 + r * (1.0F / 5040);
  series = 1.0F / 120 + r * series;
  series = 1.0F / 24 + r * series;
  series = 1.0F / 6 + r * series;
  series = 1.0F / 2 + r * series;
  series = 1 + r * series;
  series = 1 + r * series;

  std::uint32_t bits = 0;
  memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + exponent_bias) << mantissa_bits;
  float two_to_the_n = 0;
  memcpy(&two_to_the_n, &bits, sizeof bits);
  return series * two_to_the_n;
}

/// One row's loss. `largest` is the row's largest logit, and `sum` is the sum of e^(logit - largest) over the row.
MUSTER_KERNEL_MATH float cross_entropy_of(float label_logit, float largest, float sum) {
  return logf(sum) + (largest - label_logit);
}

/// The cross entropy's gradient is the softmax, minus one at the label. `exponential` is e^(logit - largest).
MUSTER_KERNEL_MATH float logit_gradient(float exponential, float sum, bool is_label, float scale) {
  return (exponential / sum - (is_label ? 1.0F : 0.0F)) * scale;
}

/// Returns the loss, and replaces the output by `scale` times its gradient.
MUSTER_KERNEL_MATH float squared_error_step(float& output, float label, float scale) {
  const float error = output - label;
  output = 2 * error * scale;
  return error * error;
}

MUSTER_KERNEL_MATH Rates rates_in(const Update& update) {
  return update.schedule == nullptr ? update.rates : update.schedule[*update.cursor];
}

MUSTER_KERNEL_MATH void adamw_update(const Rule& rule, const Rates& rates, float gradient, float& parameter,
                                     float& mean, float& variance) {
  mean = rule.beta1 * mean + (1 - rule.beta1) * gradient;
  variance = rule.beta2 * variance + (1 - rule.beta2) * gradient * gradient;
  parameter =
      parameter * rates.decay - rates.step_size * mean / (sqrtf(variance) * rates.variance_unbias + rule.epsilon);
}

MUSTER_KERNEL_MATH void sgd_update(const Rule& rule, const Rates& rates, float gradient, float& parameter,
                                   float& velocity) {
  velocity = rule.beta1 * velocity + (gradient + rule.penalty * parameter);
  parameter -= rates.step_size * velocity;
}

MUSTER_KERNEL_MATH const float* stored_row(const Batch& batch, int row) {
  std::size_t index = row;
  if (batch.order != nullptr) {
    const std::size_t step_begin = static_cast<std::size_t>(*batch.cursor) * batch.stride;
    index = batch.order[step_begin + row];
  }
  return batch.table + index * batch.stored_width;
}

MUSTER_KERNEL_MATH float input_of(const float* stored, Feature feature) {
  const float value = stored[feature.source];
  if (feature.category < 0) return value;
  return value == static_cast<float>(feature.category) ? 1.0F : 0.0F;
}

/// The finaliser of MurmurHash3: each bit of the result depends on all of the argument's.
MUSTER_KERNEL_MATH std::uint32_t scrambled(std::uint32_t bits) {
  bits = (bits ^ (bits >> 16U)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13U)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16U);
}

/// Dropout must not depend on the number of ranks, so a row's seed comes from its content and not from its place.
MUSTER_KERNEL_MATH std::uint32_t row_seed(const Batch& batch, const float* stored) {
  std::uint32_t seed = batch.step_seeds[*batch.cursor];
  for (int at = 0; at < batch.stored_width; ++at) {
    std::uint32_t bits = 0;
    if (!std::isnan(stored[at])) memcpy(&bits, &stored[at], sizeof bits);
    seed = scrambled(seed + bits + at);
  }
  return seed;
}

/// What dropout multiplies a value by: 0, or enough to keep the mean.
MUSTER_KERNEL_MATH float dropout_factor(const Silu& silu, std::uint32_t seed, int column) {
  constexpr std::uint32_t golden_ratio = 0x9e3779b9U;
  const std::uint32_t bits = scrambled(seed + scrambled(silu.layer) + column * golden_ratio);
  const float uniform = static_cast<float>(static_cast<std::int32_t>(bits >> 8U)) * 0x1p-24F;
  return uniform < silu.dropout ? 0.0F : 1 / (1 - silu.dropout);
}

/// Replaces x by `factor` x sigmoid(x), and returns the derivative of that.
MUSTER_KERNEL_MATH float silu_step(float& x, float factor) {
  const float exponential = exp_of_negative(-fabsf(x));
  const float sigmoid = (x < 0 ? exponential : 1.0F) / (1 + exponential);
  const float slope = sigmoid * (1 + x * (1 - sigmoid));
  x *= sigmoid * factor;
  return slope * factor;
}

// A cell's vector is a weighted sum of the rows of its column's table. A category has one row to itself.
//
// A number is stored as its position among the column's bins, so that 2.25 is a quarter of the way through bin 2. Each
// bin has a row, which says how the vector changes across that bin, and the vector is 0 where the middle bin begins. So
// a row is shared by all the numbers beyond it, and neighbouring numbers learn from each other. With four bins:
//
//   position    row 0    row 1    row 2    row 3    row 4
//   -0.5        -1.5     -1       0        0        0        The outer bins go on past their ends.
//   1.75        0        -0.25    0        0        0
//   3.5         0        0        1        0.5      0
//   NaN         0        0        0        0        1        The last row is for gaps.

MUSTER_KERNEL_MATH int bins_of(const EmbeddedColumn& column) { return column.rows - 1; }

/// The bin that a position is in, or is nearest to.
MUSTER_KERNEL_MATH int bin_at(const EmbeddedColumn& column, float position) {
  const int bin = position < 0 ? 0 : static_cast<int>(position);
  return bin < bins_of(column) ? bin : bins_of(column) - 1;
}

MUSTER_KERNEL_MATH float row_weight(const EmbeddedColumn& column, float cell, int row) {
  if (!column.is_number) return cell == static_cast<float>(row) ? 1.0F : 0.0F;
  if (row == bins_of(column)) return std::isnan(cell) ? 1.0F : 0.0F;
  if (std::isnan(cell)) return 0;
  const int bin = bin_at(column, cell);
  float covered = row < bin ? 1.0F : 0.0F;
  if (row == bin) covered = cell - static_cast<float>(bin);
  return row < bins_of(column) / 2 ? covered - 1 : covered;
}

inline std::size_t value_bytes(Precision precision) { return precision == Precision::bf16 ? 2 : sizeof(float); }

/// Narrows the update of a whole bucket to this rank's shard of it. The moments already are those of the shard alone.
inline Update own_part(Update shard, const float* gradients, int rank) {
  const std::size_t offset = shard.count * rank;
  shard.parameters += offset;
  shard.gradients = gradients + offset;
  if (shard.rounded != nullptr)
    shard.rounded = static_cast<char*>(shard.rounded) + offset * value_bytes(Precision::bf16);
  return shard;
}

}  // namespace muster::backend
