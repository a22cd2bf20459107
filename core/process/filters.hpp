// A script may send its output through a filter of its own, as `exec > >(tee log) 2>&1` does. That filter outlives the
// script by a moment, and has its last lines.
#pragma once

#include "process/process_tree.hpp"

namespace muster {

/// Whether its input is a pipe, other than this process's own input.
bool is_filter(pid_t pid);

/// Those of the `candidates` that the stdout or stderr of the `sources` passes through.
std::set<pid_t> filters_behind(const std::vector<pid_t>& sources, const std::vector<pid_t>& candidates);

/// Whether it is a filter, and is not just waiting for more input.
bool is_filter_at_work(const ProcessInfo& process);

/// Whether it is a filter whose pipe holds bytes that it has not read.
bool has_unread_input(pid_t pid);

}  // namespace muster
