// NCCL also takes its variables from files, but only those that the environment leaves unset. So a default of Muster's
// would silently win over a user's file.
#pragma once

#include "base/environment.hpp"

namespace muster {

/// Whether NCCL_CONF_FILE, ~/.nccl.conf or /etc/nccl.conf sets the variable.
bool nccl_conf_sets(std::string_view variable, const Environment& env);

}  // namespace muster
