// The frameworks that Muster serves.
#pragma once

#include "plan/framework.hpp"

namespace muster::frameworks {

/// The first is the default.
Strings names();

/// A framework, ready to be given to core. Throws a usage error that lists the names there are.
Framework named(std::string_view name);

/// Where several frameworks know an error, the `chosen` one's cause is given.
ProgramKnowledge program_knowledge(const Framework& chosen);

/// The checks of every framework's packages.
std::vector<PackageCheck> package_checks();

}  // namespace muster::frameworks
