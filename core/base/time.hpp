#pragma once

#include <chrono>
#include <string>

namespace muster {

using Duration = std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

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
