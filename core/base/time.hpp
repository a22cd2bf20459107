#pragma once

#include <chrono>
#include <ctime>
#include <string>

namespace muster {

using Duration = std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// A point on the clock that the state machines are given, which stands still while this process is suspended.
using Time = Duration;

/// Whoever waits for another replica says so after the first, and then at the interval.
constexpr Duration first_notice = 2s;
constexpr Duration notice_interval = 30s;

/// Unlike Clock, it goes on while the machine sleeps, as other machines' clocks do.
struct BootClock {
  using time_point = std::chrono::time_point<BootClock, Duration>;

  static time_point now() {
    timespec time{};
    ::clock_gettime(CLOCK_BOOTTIME, &time);
    return time_point(std::chrono::seconds(time.tv_sec) + std::chrono::floor<Duration>(1ns * time.tv_nsec));
  }
};

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// As a user would write it: 250ms, 30s, 20m.
inline std::string duration_text(Duration duration) {
  if (duration % 1s != 0ms) return std::to_string(duration.count()) + "ms";
  if (duration % 1min != 0ms || duration == 0ms) return std::to_string(duration / 1s) + "s";
  return std::to_string(duration / 1min) + "m";
}

}  // namespace muster
