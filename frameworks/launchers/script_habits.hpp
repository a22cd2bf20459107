// What a shell script's text says of it, whichever way it takes through its commands.
#pragma once

#include "frameworks/launchers/shell_syntax.hpp"

namespace muster::frameworks {

/// Whether it reads RANK or WORLD_SIZE, and has no value of its own for it.
bool needs_rank(const std::string& script, const std::vector<ShellCommand>& commands);

/// Whether it may have a trap for SIGUSR1 or SIGUSR2.
bool may_trap_user_signals(const std::string& script);

/// Whether its recipes pass RANK on, which it does not set.
bool makefile_needs_rank(const std::string& makefile);

/// Such as `[ "$NODE_RANK" = 0 ]`.
bool is_test_for_rank_0(const Strings& words);

}  // namespace muster::frameworks
