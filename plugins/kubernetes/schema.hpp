#pragma once

#include "muster/kit/field.hpp"

namespace muster::kubernetes {

/// Notes what the API server would refuse in a value of that type, such as "Job" or "[]EnvVar". The keys and their
/// types are from Kubernetes' published schema, and rules.hpp has what that leaves out.
void check_against_schema(const kit::Field& value, std::string_view type);

}  // namespace muster::kubernetes
