#pragma once

#include "launch/launcher.hpp"

namespace muster::frameworks {

/// Looks behind the command's wrappers and into its scripts, which are looked for in `folder`.
CommandFacts read_command(const Strings& command, const fs::path& folder);

}  // namespace muster::frameworks
