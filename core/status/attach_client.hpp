#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace muster {

/// Connects standard input and output to the debugger of that rank, or of any that waits, until the rank goes on or the
/// input ends. Returns why it is over. `pid` is as for ask_for_status. Throws with status 69 if there is no such
/// prompt.
std::string attach_to_prompt(pid_t pid, std::optional<int> rank);

}  // namespace muster
