#pragma once

#include "muster/text.hpp"

namespace muster {

/// Replaces each `muster-args:<base64url of a JSON array>` by the array's items: nested lists spliced in, numbers as
/// written, objects as compact JSON. One such word survives any SDK and any shell. Throws a usage error.
Strings unpack_args(const Strings& args);

}  // namespace muster
