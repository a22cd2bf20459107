// The faults that the emulator can inflict on a node.
#pragma once

#include <memory>
#include <optional>

#include "base/time.hpp"
#include "pattern/line_pattern.hpp"

namespace muster {

struct Fault {
  enum class Kind : std::uint8_t {
    kill,       // SIGKILL
    gone,       // SIGKILL, after which the platform neither brings the node back nor ends the job
    preempt,    // SIGTERM, and SIGKILL after the platform's grace period
    freeze,     // SIGSTOP
    late,       // the node starts only then
    absent,     // it never starts
    partition,  // its packets are dropped; isolated nodes only, as is the next
    late_dns,   // its name resolves only then
  };

  Kind kind = Kind::kill;
  int machine = 0;
  /// It comes at the first line of the job's output that matches, or without a pattern, at this time.
  std::optional<LinePattern> pattern;
  Duration at{};
  /// How long until the node returns, thaws or is connected again, whatever the platform would do.
  std::optional<Duration> back;
};

/// Reads the value of --fault, such as kill:1@5s or kill:1@/step 20/+10s. Throws a usage error.
Fault read_fault(const std::string& text, bool isolated);

}  // namespace muster
