#pragma once

#include <cmath>
#include <numbers>
#include <variant>

#include "worker/optimizer_steps.hpp"

namespace muster::train {

/// The optimizer, and its learning rate at each step.
struct Schedule {
  std::variant<AdamW, Sgd> optimizer;
  std::int64_t warmup_steps = 0;  // The rate rises linearly over this many steps.
  bool cosine = false;            // Whether it then falls to 0 along a cosine. Otherwise it stays constant.
  std::int64_t total_steps = 0;

  [[nodiscard]] backend::Rule rule() const {
    return std::visit([](const auto& settings) { return rule_of(settings); }, optimizer);
  }

  /// What the learning rate is multiplied by at `step`, which counts from 0.
  [[nodiscard]] double factor(std::int64_t step) const {
    if (step < warmup_steps) return static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
    if (!cosine) return 1;
    const auto steps_done = static_cast<double>(step - warmup_steps);
    const auto falling_steps = static_cast<double>(total_steps - warmup_steps);
    const double angle = std::numbers::pi * steps_done / falling_steps;
    return (1 + std::cos(angle)) / 2;
  }

  [[nodiscard]] backend::Rates rates(std::int64_t step) const {
    return std::visit(
        [&](auto settings) {
          settings.learning_rate = static_cast<float>(settings.learning_rate * factor(step));
          return rates_of(settings, step + 1);
        },
        optimizer);
  }
};

}  // namespace muster::train
