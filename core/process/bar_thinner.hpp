#pragma once

#include <optional>

#include "base/time.hpp"

namespace muster {

/// Makes a progress bar fit for a log. Of its drawings, which end in \r, one becomes a line every few seconds, and so
/// does the last.
class BarThinner {
 public:
  static constexpr Duration between_lines = 5s;

  /// Takes lines from a LineLabeller with that label, and returns those to write now.
  std::string feed(std::string lines, std::string_view label, Clock::time_point now);
  /// The latest drawing as a line, unless that has been written.
  std::string flush();
  [[nodiscard]] bool holds_drawing() const { return !held_.empty(); }

 private:
  std::string held_;
  bool follows_drawing_ = false;
  bool is_nested_ = false;
  bool is_erased_ = false;  // The bar has made room for a message, and will be drawn again below it.
  std::optional<Clock::time_point> last_written_;
};

}  // namespace muster
