#include "cpu/loops.hpp"

#include <algorithm>

#include "arithmetic.hpp"

namespace muster::backend::cpu {

MUSTER_VECTORISED void add_bias(float* y, const float* bias, int rows, int width, bool relu) {
  const float floor = relu ? 0.0F : -INFINITY;
  for (int row = 0; row < rows; ++row) {
    float* const outputs = y + static_cast<std::size_t>(row) * width;
#pragma omp simd
    for (int at = 0; at < width; ++at) {
      const float value = outputs[at] + bias[at];
      // Comparing this way round lets NaN through, so that a diverged run shows in the loss.
      outputs[at] = value < floor ? floor : value;
    }
  }
}

MUSTER_VECTORISED void sum_columns(const float* matrix, float* sums, int rows, int width) {
  std::fill_n(sums, width, 0.0F);
  for (int row = 0; row < rows; ++row) {
    const float* const values = matrix + static_cast<std::size_t>(row) * width;
#pragma omp simd
    for (int at = 0; at < width; ++at) sums[at] += values[at];
  }
}

MUSTER_VECTORISED void mask_by_relu(float* gradient, const float* activation, std::size_t count) {
#pragma omp simd
  for (std::size_t at = 0; at < count; ++at) {
    const float value = gradient[at];
    gradient[at] = activation[at] > 0 ? value : 0.0F;
  }
}

MUSTER_VECTORISED void silu_row(Silu silu, int row, float* values, float* slopes) {
  if (silu.row_seeds == nullptr) silu.dropout = 0;
  const std::uint32_t seed = silu.row_seeds == nullptr ? 0 : silu.row_seeds[row];
#pragma omp simd
  for (int at = 0; at < silu.width; ++at) slopes[at] = silu_step(values[at], dropout_factor(silu, seed, at));
}

MUSTER_VECTORISED void multiply_by(float* values, const float* factors, std::size_t count) {
#pragma omp simd
  for (std::size_t at = 0; at < count; ++at) values[at] *= factors[at];
}

MUSTER_VECTORISED LossTotals cross_entropy(Outputs logits, const float* labels, float scale) {
  const int classes = logits.width;
  LossTotals totals{};
  for (int row = 0; row < logits.rows; ++row) {
    // These are first the row's logits, then their exponentials, and in the end their gradients.
    float* const values = static_cast<float*>(logits.values) + static_cast<std::size_t>(row) * logits.pitch;
    const int label = static_cast<int>(labels[row]);
    const float label_logit = values[label];
    float largest = -INFINITY;
#pragma omp simd reduction(max : largest)
    for (int at = 0; at < classes; ++at) largest = values[at] > largest ? values[at] : largest;
    // Of equal logits the first is the prediction, so no earlier class may have the largest too.
    const bool is_correct = label_logit == largest && std::find(values, values + label, largest) == values + label;
    if (is_correct) ++totals.correct;

    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int at = 0; at < classes; ++at) {
      values[at] = exp_of_negative(values[at] - largest);
      sum += values[at];
    }
    totals.loss += cross_entropy_of(label_logit, largest, sum);
#pragma omp simd
    for (int at = 0; at < classes; ++at) values[at] = logit_gradient(values[at], sum, at == label, scale);
  }
  return totals;
}

LossTotals squared_error(Outputs outputs, const float* labels, float scale) {
  LossTotals totals{};
  for (int row = 0; row < outputs.rows; ++row) {
    float& output = static_cast<float*>(outputs.values)[static_cast<std::size_t>(row) * outputs.pitch];
    totals.loss += squared_error_step(output, labels[row], scale);
  }
  return totals;
}

MUSTER_VECTORISED void update_range(const Update& update, std::size_t first, std::size_t count) {
  const Rule rule = update.rule;
  const Rates rates = rates_in(update);
  const float* gradients = update.gradients + first;
  float* parameters = update.parameters + first;
  float* mean = update.mean + first;
  float* variance = update.variance + first;
  if (rule.is_sgd) {
#pragma omp simd
    for (std::size_t at = 0; at < count; ++at) sgd_update(rule, rates, gradients[at], parameters[at], mean[at]);
    return;
  }
#pragma omp simd
  for (std::size_t at = 0; at < count; ++at)
    adamw_update(rule, rates, gradients[at], parameters[at], mean[at], variance[at]);
}

MUSTER_VECTORISED void add_to(float* sums, const float* values, std::size_t count) {
#pragma omp simd
  for (std::size_t at = 0; at < count; ++at) sums[at] += values[at];
}

const char* instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return "AVX-512";
  return __builtin_cpu_supports("avx2") ? "AVX2" : "SSE2";
#else
  return "baseline vectors";
#endif
}

}  // namespace muster::backend::cpu
