// From the options and the environment to this replica's topology. The command line and the library both come here.
#pragma once

#include "base/option_values.hpp"
#include "platform/platforms.hpp"

namespace muster {

PlatformOptions read_platform_options(const OptionValues& given);

/// The options that describe_replica reads, taken from their MUSTER_OPT_ variables alone.
OptionValues platform_options_in(const Environment& env);

/// The folders that "plugin-dir" names.
Strings plugin_folders(const OptionValues& options);

/// Loads the plugins, and has the right one describe this replica and decode `args`.
Topology describe_replica(const OptionValues& options, const Environment& env, const Strings& args);

}  // namespace muster
