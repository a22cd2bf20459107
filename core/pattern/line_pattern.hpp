#pragma once

#include <memory>

#include "muster/text.hpp"

namespace re2 {
class RE2;
}

namespace muster {

/// A regular expression in RE2's grammar, for lines of output. A search takes time in proportion to the line.
class LinePattern {
 public:
  /// Throws a usage error.
  explicit LinePattern(const std::string& text);

  [[nodiscard]] const std::string& text() const;
  /// If it is found in the line: its first group, or "" if it has none.
  [[nodiscard]] std::optional<std::string> find_in(std::string_view line) const;
  [[nodiscard]] bool matches_any(std::string_view lines) const;

 private:
  std::shared_ptr<const re2::RE2> expression_;
};

/// The line without its dates, times of day and whole lengths of time, such as 2026-03-01, 09:30:00.250 and 35s.
/// A finer length stays, such as 0.51s or 510ms, since that is how a program tells what a step has taken.
std::string without_times(std::string line);

}  // namespace muster
