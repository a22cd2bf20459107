#pragma once

#include "blame/wording.hpp"

namespace muster {

/// Who holds a job up. It points into the snapshot that it was made from.
struct Blame {
  Workers culprits;  // Empty if nobody stands out.
  Workers waiting;
  std::string evidence;  // A sentence that says what decided, or why nothing did.
};

/// A wait that is shorter than `least_wait` is taken for one that a healthy job has too.
Blame find_blame(const JobSnapshot& job, Duration least_wait);

}  // namespace muster
