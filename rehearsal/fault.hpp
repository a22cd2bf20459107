// The faults that the emulator can inflict on a node.
#pragma once

#include <memory>
#include <optional>

#include "base/time.hpp"

namespace muster {

/// A regular expression in ECMAScript's grammar without back-references, for lines of output.
class LinePattern {
 public:
  /// Throws a usage error.
  explicit LinePattern(std::string text);

  [[nodiscard]] const std::string& text() const { return text_; }
  /// Whether it is found in any of the lines. Only the first 1,024 bytes of each are searched.
  [[nodiscard]] bool matches_any(std::string_view lines) const;

 private:
  struct Compiled;

  std::string text_;
  std::shared_ptr<const Compiled> compiled_;
};

struct Fault {
  enum class Kind : std::uint8_t {
    kill,       // SIGKILL
    preempt,    // SIGTERM, and SIGKILL after the platform's grace period
    freeze,     // SIGSTOP, for good
    late,       // the node starts only then
    absent,     // it never starts
    partition,  // its packets are dropped, for good; isolated nodes only, as is the next
    late_dns,   // its name resolves only then
  };

  Kind kind = Kind::kill;
  int machine = 0;
  /// It comes at the first line of the job's output that matches, or without a pattern, at this time.
  std::optional<LinePattern> pattern;
  Duration at{};
};

/// Reads the value of --fault, such as kill:1@5s or kill:1@/step 20/. Throws a usage error.
Fault read_fault(const std::string& text, bool isolated);

}  // namespace muster
