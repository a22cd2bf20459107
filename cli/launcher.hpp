// What a process below a replica does about launchers.
#pragma once

#include "base/environment.hpp"

namespace muster::cli {

/// `muster launcher -- COMMAND`, which only the Python start-up hook runs.
[[noreturn]] void become_launcher(const Strings& command, const Environment& env);

/// `muster launcher --json COMMAND`, for torchrun's code inside another program. It gives the arguments, and the
/// variables that have changed, with null for those that were removed.
std::string settled_launcher_json(const Strings& command, const Environment& env);

/// Fails the job if this `muster train` or `muster bench` was started by a launcher, and so has no rank of its own.
void refuse_if_under_launcher(const std::string& subcommand, const Environment& env);

}  // namespace muster::cli
