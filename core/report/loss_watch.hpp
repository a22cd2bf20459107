#pragma once

#include "report/metrics.hpp"

namespace muster {

/// Whether a metric of that name is a loss, as `loss`, `val_loss` and `Loss/train` are. `loss_scale` is not, and nor
/// is `best_loss`, which starts at infinity.
bool is_loss(const std::string& name);

/// Notices a loss that stays not finite. One such value alone may come of an overflow or an empty batch.
class LossWatch {
 public:
  void add(const Metric& metric);

  /// Such as "`loss` is not finite (NaN or infinite) from step 10", or "". Once the program has ended, its last value
  /// stays.
  [[nodiscard]] std::string divergence(bool has_ended) const;
  [[nodiscard]] bool has_suspicion() const { return !runs_.empty(); }

 private:
  struct Run {
    std::int64_t first_step = 0;
    std::int64_t last_step = 0;
    int values = 0;
  };

  std::map<std::string, Run> runs_;  // By name: its latest values, if they are not finite.
};

}  // namespace muster
