// From a look at the workers to the words with which a job ends or warns.
#pragma once

#include "topology/snapshot.hpp"

namespace muster {

/// For a job that has shown no progress for `silence`. `reason` says so, as the end of a sentence.
Outcome hang_outcome(const JobSnapshot& job, Duration silence, const std::string& reason);

/// The same, for a job that goes on.
std::string silence_warning(const JobSnapshot& job, Duration silence);

/// For a job whose only failure is that of `victim`, which has lost its peers or waited for them in vain.
Outcome outcome_behind_victim(const Outcome& victim, JobSnapshot job);

/// Indented lines, each after a line break, that say where the workers are. At most a few.
std::string places_text(const std::vector<StackGroup>& stacks);

}  // namespace muster
