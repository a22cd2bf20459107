// What a scalar without quotes means, which differs between YAML's versions.
#pragma once

#include "muster/json.hpp"

namespace muster {

/// `no` is text. A number that JSON cannot spell, such as 010 or .5, stays text too.
Json yaml_1_2_scalar(const std::string& text);

/// `no` is false, and 010, 0x8 and +8 are all 8. JSON has no dates and no infinity, so those come with their YAML tag,
/// as in {"!!timestamp": "2024-01-01"}. Readers disagree on whether 1e5 is a number; here it is one, and keeps its
/// spelling.
Json yaml_1_1_scalar(const std::string& text);

}  // namespace muster
