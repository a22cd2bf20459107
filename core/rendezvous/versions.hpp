#pragma once

#include "rendezvous/seating.hpp"

namespace muster {

struct VersionDifferences {
  Strings warnings;
  std::string fatal;  // "" unless the job cannot work
};

/// Holds the members' software against the leader's, and names the first replica that differs in each.
VersionDifferences compare_versions(Seating& seating, const Roster& roster);

}  // namespace muster
