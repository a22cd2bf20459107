#pragma once

#include "base/environment.hpp"

namespace muster::frameworks {

/// Adds what DeepSpeed exports to the nodes when it reaches them itself. With --no_ssh it exports nothing. Returns the
/// files that it has read.
Strings export_as_deepspeed_does(Environment& env);

}  // namespace muster::frameworks
