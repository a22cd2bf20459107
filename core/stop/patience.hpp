// How long processes that nobody has asked to stop are waited for.
#pragma once

#include "base/time.hpp"

namespace muster {

enum class Activity : std::uint8_t {
  none,
  trickle,  // A little data, such as a monitor's line every second, or a very slow upload.
  flow,
};

/// The wait lasts for `least`, and beyond that until the processes have done nothing for `pause`. A monitor or a
/// syncing loop never pauses, so each kind of activity can prolong the wait only up to its own limit.
struct Patience {
  Duration least{};
  Duration pause{};
  Duration for_trickle{};
  Duration for_flow{};
};

/// For what a successful worker leaves running, and for an evaluator.
constexpr Patience patience_for_work(Duration grace) {
  return {.least = grace, .pause = std::max<Duration>(grace, 3s), .for_trickle = 10min, .for_flow = 1h};
}

/// For processes that may well be servers, which never end by themselves.
constexpr Patience patience_for_servers(Duration grace) {
  return {.least = std::min<Duration>(grace, 3s), .pause = 3s, .for_trickle = grace, .for_flow = 1h};
}

class Wait {
 public:
  Wait(Patience patience, Clock::time_point start) : patience_(patience), start_(start), end_(start + patience.least) {}

  void note(Activity activity, Clock::time_point now) {
    if (activity == Activity::none) return;
    const Duration limit = activity == Activity::flow ? patience_.for_flow : patience_.for_trickle;
    end_ = std::max(end_, std::min(now + patience_.pause, start_ + limit));
  }
  [[nodiscard]] bool is_over(Clock::time_point now) const { return now >= end_; }
  [[nodiscard]] Clock::time_point start() const { return start_; }

 private:
  Patience patience_;
  Clock::time_point start_;
  Clock::time_point end_;
};

}  // namespace muster
