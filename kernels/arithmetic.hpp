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

/// e^x for x <= 0, to about 1e-7 of its value. Unlike libm's it has no branch, so loops over it vectorise.
MUSTER_KERNEL_MATH float exp_of_negative(float x) {
  constexpr float smallest = -87.0F;      // The result stays a normal number. NaN passes through.
  constexpr float rounder = 12582912.0F;  // 1.5 * 2^23: adding it leaves the nearest integer in the low bits
  x = x < smallest ? smallest : x;
  const float shifted = x * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const float r = x - n * 0.693359375F + n * 2.12194440e-4F;  // x - n ln 2, with ln 2 in two parts
  const float series =
      1 + r * (1 + r * (1.0F / 2 +
                        r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)))))));
  std::uint32_t bits = 0;
  memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + 127U) << 23U;
  float two_to_the_n = 0;
  memcpy(&two_to_the_n, &bits, sizeof bits);
  return series * two_to_the_n;
}

/// `sum` is that of e^(logit - largest) over the row.
MUSTER_KERNEL_MATH float cross_entropy_of(float label_logit, float largest, float sum) {
  return logf(sum) + (largest - label_logit);
}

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
  const std::size_t index =
      batch.order == nullptr ? row : batch.order[std::size_t{1} * *batch.cursor * batch.stride + row];
  return batch.table + index * batch.stored_width;
}

MUSTER_KERNEL_MATH float input_of(const float* stored, Feature feature) {
  const float value = stored[feature.source];
  if (feature.category < 0) return value;
  return value == static_cast<float>(feature.category) ? 1.0F : 0.0F;
}

inline std::size_t value_bytes(Precision precision) { return precision == Precision::bf16 ? 2 : sizeof(float); }

/// The update of one rank's part of an exchange.
inline Update own_part(Update shard, const float* gradients, int rank) {
  const std::size_t offset = shard.count * rank;
  shard.parameters += offset;
  shard.gradients = gradients + offset;
  if (shard.rounded != nullptr)
    shard.rounded = static_cast<char*>(shard.rounded) + offset * value_bytes(Precision::bf16);
  return shard;
}

}  // namespace muster::backend
