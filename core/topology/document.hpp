// The host's side of a plugin's answer. It trusts nothing, whoever wrote the plugin.
#pragma once

#include "muster/json.hpp"
#include "muster/topology.hpp"

namespace muster {

/// Seconds since 1970, or 0 for any other text.
std::int64_t read_unix_time(std::string_view text);

/// Reads and validates a topology, and turns mounted URIs into paths. Throws an input error that names the key.
Topology read_topology(const std::string& platform, const StringMap& document);

/// The form that `muster inspect --json` prints.
Json to_json(const Topology& topology);

}  // namespace muster
