#pragma once

#include "launch/launcher.hpp"

namespace muster::frameworks {

/// The launcher that a command is sure to run, behind its wrappers or in its scripts, which are looked for in `folder`.
std::optional<Launcher> find_launcher(const Strings& command, const fs::path& folder);

}  // namespace muster::frameworks
