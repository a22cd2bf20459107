#pragma once

#include "topology/snapshot.hpp"

namespace muster {

struct Straggler {
  int rank = -1;
  std::string text;  // Such as "rank 3 is the slowest: ...".
};

/// The one rank that is clearly slower than all the others, if there is one.
std::optional<Straggler> find_straggler(const std::vector<Pace>& paces);

}  // namespace muster
