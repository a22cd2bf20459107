#pragma once

#include <cmath>
#include <numbers>
#include <variant>

#include "worker/optimizer_steps.hpp"

namespace muster::train {

/// The optimizer, and its learning rate at each step.
struct Schedule {
  std::variant<AdamW, Sgd> optimizer;
  std::int64_t warmup_steps = 0;  // rising in a line
  bool cosine = false;            // then falling to 0 at the end, or else constant
  std::int64_t total_steps = 0;

  [[nodiscard]] backend::Rule rule() const {
    return std::visit([](const auto& settings) { return rule_of(settings); }, optimizer);
  }

  /// `step` counts from 0.
  [[nodiscard]] double factor(std::int64_t step) const {
    if (step < warmup_steps) return static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
    if (!cosine) return 1;
    return (1 + std::cos(std::numbers::pi * static_cast<double>(step - warmup_steps) /
                         static_cast<double>(total_steps - warmup_steps))) /
           2;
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
