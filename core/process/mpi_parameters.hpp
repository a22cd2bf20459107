#pragma once

#include "base/environment.hpp"

namespace muster {

/// What Open MPI's parameter files set, by name. A variable of Muster's would silently overrule those.
StringMap open_mpi_parameters(const Environment& env);

}  // namespace muster
