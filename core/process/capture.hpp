#pragma once

#include "base/time.hpp"
#include "process/spawn.hpp"

namespace muster {

struct Captured {
  int status = 0;  // also exit_status::hung after the timeout, and not_found or cannot_run
  std::string output;
  std::string errors;
};

/// Runs a short command to its end, or kills it at the timeout. It keeps a few MiB of each stream at most.
Captured capture(const Command& command, Duration timeout);

/// All that comes from `fd`, or nothing if it is still open at the timeout.
std::optional<std::string> read_until_closed(const Fd& fd, Duration timeout);

}  // namespace muster
