#pragma once

#include "job/failure_attribution.hpp"
#include "job/worker_observer.hpp"

namespace muster {

/// Tells the leader what one round's workers use, and of trouble that is coming: memory that runs out, and a loss that
/// is not finite.
class EarlyWarnings {
 public:
  struct Effects {
    std::function<void(const Message&)> tell_leader;
    std::function<void(const Outcome&)> fail;  // Under --fail-on-nan.
  };

  EarlyWarnings(const RoundContext& context, Round round, WorkerObserver& observer,
                const FailureAttribution& attribution, Effects effects);

  /// Call it before a worker's success is reported, too.
  void check_loss();

 private:
  void check_usage();

  const RoundContext& context_;
  Round round_;
  WorkerObserver& observer_;
  const FailureAttribution& attribution_;
  Effects effects_;
  Clock::time_point next_readings_;
  bool has_told_of_loss_ = false;
  bool has_told_of_leak_ = false;
  Subscription ticker_;
};

}  // namespace muster
