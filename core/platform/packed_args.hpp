#pragma once

#include "muster/json.hpp"

namespace muster {

/// A JSON array's items as words: nested lists spliced in, numbers as written, objects as compact JSON.
Strings flatten_args(const Json& list);

/// Replaces each `muster-args:<base64url of a JSON array>` by its flattened items. One such word survives any SDK and
/// any shell. Throws a usage error.
Strings unpack_args(const Strings& args);

}  // namespace muster
