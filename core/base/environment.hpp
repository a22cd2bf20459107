#pragma once

#include "muster/topology.hpp"

namespace muster {

/// Variables by name. Code takes one as an argument; only entry points read the process's own.
using Environment = StringMap;

Environment current_environment();

/// The value under `key`, or "".
const std::string& value_of(const StringMap& map, std::string_view key);

/// The entries whose keys start with `prefix`, by the rest of their keys.
StringMap with_prefix(const StringMap& map, std::string_view prefix);

/// The values of `key/0`, `key/1` and so on.
Strings list_of(const StringMap& map, std::string_view key);

/// The entries under `key/0/`, `key/1/` and so on.
std::vector<StringMap> records_of(const StringMap& map, std::string_view key);

}  // namespace muster
