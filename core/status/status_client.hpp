#pragma once

#include <sys/types.h>

#include <string>

namespace muster {

/// Asks this user's job on this machine, and returns its answer within 2 s. `pid` is any process of the job, or one
/// above it, or 0 if there is only one job. Throws with status 69 if none answers, and a usage error if several do.
std::string ask_for_status(pid_t pid, bool as_json, bool with_stacks);

}  // namespace muster
