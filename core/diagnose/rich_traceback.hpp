#pragma once

#include "muster/text.hpp"

namespace muster {

/// The lines, with each traceback that the package rich has drawn put as Python would have printed it.
Strings with_plain_tracebacks(const Strings& lines);

}  // namespace muster
