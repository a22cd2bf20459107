// The options that decide how the environment is read. core/platform/describe_replica.hpp reads them.
#pragma once

#include "cli/options.hpp"
#include "platform/describe_replica.hpp"
#include "platform/platforms.hpp"

namespace muster::cli {

/// Only --plugin-dir.
Options plugin_options();
/// That and the rest.
Options platform_options();

}  // namespace muster::cli
