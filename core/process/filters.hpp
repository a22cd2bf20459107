// A script may send its output through a filter of its own, as `exec > >(tee log) 2>&1` does. That filter outlives the
// script by a moment, and has its last lines.
#pragma once

#include "process/process_tree.hpp"

namespace muster {

/// The live processes below this one that are in the session. It must be a subreaper, so that orphans are among them.
std::vector<ProcessInfo> descendants_in_session(pid_t session);

/// Whether its input is a pipe, other than this process's own input.
bool is_filter(pid_t pid);

/// Whether a filter has dealt with all that it has been given.
bool awaits_input(pid_t filter);

}  // namespace muster
