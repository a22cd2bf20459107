// What a process below a replica does about launchers.
#pragma once

#include "base/environment.hpp"

namespace muster::cli {

/// `muster launcher -- COMMAND`, which only the Python start-up hook runs.
[[noreturn]] void become_launcher(const Strings& command, const Environment& env);

/// Fails the job if this `muster train` or `muster bench` was started by a launcher, and so has no rank of its own.
void refuse_if_under_launcher(const std::string& subcommand, const Environment& env);

}  // namespace muster::cli
