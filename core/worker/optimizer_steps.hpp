// From the optimizers' public settings to what their kernel takes.
#pragma once

#include <cmath>

#include "backend.hpp"
#include "muster/optimizers.hpp"

namespace muster {

inline backend::Rule rule_of(const AdamW& settings) {
  return {.is_sgd = false, .beta1 = settings.beta1, .beta2 = settings.beta2, .epsilon = settings.epsilon};
}
inline backend::Rule rule_of(const Sgd& settings) {
  return {.is_sgd = true, .beta1 = settings.momentum, .penalty = settings.weight_decay};
}

/// `step` counts from 1.
inline backend::Rates rates_of(const AdamW& settings, std::int64_t step) {
  const auto bias_left = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(step)); };
  return {static_cast<float>(settings.learning_rate / bias_left(settings.beta1)),
          1 - settings.learning_rate * settings.weight_decay,
          static_cast<float>(1 / std::sqrt(bias_left(settings.beta2)))};
}
inline backend::Rates rates_of(const Sgd& settings, std::int64_t /*step*/) { return {settings.learning_rate, 1, 1}; }

}  // namespace muster
