#pragma once

#include <map>

#include "io/event_loop.hpp"

namespace muster {

/// Real descriptors on a simulated clock, which jumps to the next timer whenever no descriptor is ready.
class SimulatedLoop final : public EventLoop {
 public:
  [[nodiscard]] Clock::time_point now() const override { return now_; }
  Subscription after(Duration delay, Callback callback) override { return add({delay, std::move(callback), false}); }
  Subscription every(Duration period, Callback callback) override { return add({period, std::move(callback), true}); }

  void run_for(Duration time) {
    const Clock::time_point end = now_ + time;
    for (run_ready(); !timers_.empty() && timers_.begin()->first <= end; run_ready()) {
      const auto next = timers_.extract(timers_.begin());
      now_ = next.key();
      const std::shared_ptr<Timer> timer = next.mapped().lock();
      if (!timer) continue;
      if (timer->repeats) timers_.emplace(now_ + timer->delay, timer);
      timer->callback();
    }
    now_ = end;
  }

 private:
  struct Timer {
    Duration delay;
    Callback callback;
    bool repeats;
  };

  Subscription add(Timer timer) {
    const auto shared = std::make_shared<Timer>(std::move(timer));
    timers_.emplace(now_ + shared->delay, shared);
    return shared;
  }

  Clock::time_point now_;
  std::multimap<Clock::time_point, std::weak_ptr<Timer>> timers_;
};

}  // namespace muster
