// The arithmetic of the batches, the losses and the optimizers, written once for the CPU and the GPU.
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
