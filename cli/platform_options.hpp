// The options that choose a plugin and read the environment.
#pragma once

#include "cli/options.hpp"
#include "platform/platforms.hpp"

namespace muster::cli {

Options plugin_options();
Strings plugin_folders(const Arguments& arguments);

/// Those that decide how the environment is read, plugin_options() included.
Options platform_options();
/// The topology of this replica, with `args` decoded.
Topology describe_replica(const Arguments& arguments, const Environment& env, const Strings& args);

}  // namespace muster::cli
