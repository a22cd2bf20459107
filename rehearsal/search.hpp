// Chooses the values of a tuning job's trials.
#pragma once

#include "muster/kit/job_file.hpp"

namespace muster {

/// At most `tuning.max_trials` sets of values by parameter name: the grid in order, or else random ones by the seed.
/// No set comes twice.
std::vector<StringMap> choose_trials(const kit::Tuning& tuning);

}  // namespace muster
