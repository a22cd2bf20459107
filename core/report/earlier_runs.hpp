#pragma once

#include "base/files.hpp"
#include "report/job_identity.hpp"

namespace muster {

/// What a job had done before the platform started it again.
struct EarlierRuns {
  int attempts = 0;
  int stage = 0;                // The last that has begun.
  int ends_by_unfit_nodes = 0;  // How many of the last runs ended so, one after another.
};

/// From the journals in `folder`, which may block. After a success the job's name is free again, so nothing before that
/// counts.
EarlierRuns read_earlier_runs(const fs::path& folder, const JobIdentity& job);

}  // namespace muster
