// The arithmetic of the loss and the optimizer, written once for the CPU and the GPU.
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

MUSTER_KERNEL_MATH void adamw_update(const AdamStep& step, float gradient, float& parameter, float& mean,
                                     float& variance) {
  mean = step.beta1 * mean + (1 - step.beta1) * gradient;
  variance = step.beta2 * variance + (1 - step.beta2) * gradient * gradient;
  parameter = parameter * step.decay - step.step_size * mean / (sqrtf(variance) * step.variance_unbias + step.epsilon);
}

}  // namespace muster::backend
