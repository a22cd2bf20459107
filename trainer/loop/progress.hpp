#pragma once

#include "base/time.hpp"

namespace muster::train {

/// What the trainer prints: a bar that redraws itself on a terminal, and plain lines elsewhere.
class Progress {
 public:
  enum class Style : std::uint8_t { silent, lines, bar };

  explicit Progress(Style style) : style_(style) {}

  void line(const std::string& text);
  /// May be called often. It draws only as often as is useful.
  void update(const std::string& label, double fraction, const std::string& detail);

 private:
  void write(std::string text, char ending);

  Style style_;
  Clock::time_point last_write_ = Clock::now();
  std::size_t drawn_ = 0;  // the length of the bar that is showing
};

}  // namespace muster::train
