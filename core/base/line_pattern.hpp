#pragma once

#include <memory>

#include "muster/text.hpp"

namespace muster {

/// A regular expression in ECMAScript's grammar without back-references, for lines of output.
class LinePattern {
 public:
  /// Throws a usage error.
  explicit LinePattern(std::string text);

  [[nodiscard]] const std::string& text() const { return text_; }
  /// If it is found in the line's first 1,024 bytes: its first group, or "" if it has none.
  [[nodiscard]] std::optional<std::string> find_in(std::string_view line) const;
  [[nodiscard]] bool matches_any(std::string_view lines) const;

 private:
  struct Compiled;

  std::string text_;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace muster
