#pragma once

#include "topology/snapshot.hpp"

namespace muster {

/// What one look says of ranks that wait for each other. If none does, it is all zero.
struct Standstill {
  /// The awaited rank has raised or exited, or the ranks wait in a circle of different collectives.
  bool is_certain = false;
  Duration idle_for{};  // For how long the awaited ranks have done nothing at all.
  Duration timeout{};   // The longest that the program itself allows for the collectives, where that is known.
};

/// A wait counts once it has lasted for `least_wait`.
Standstill find_standstill(const JobSnapshot& job, Duration least_wait);

}  // namespace muster
