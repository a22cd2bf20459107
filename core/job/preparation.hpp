#pragma once

#include "base/workers_folder.hpp"
#include "job/job.hpp"

namespace muster {

struct Preparation {
  JobSetup setup;  // It has been examined.
  std::unique_ptr<ScratchFolder> scratch;
  std::unique_ptr<WorkersFolder> workers_folder;
};

/// What a replica reads and makes before its loop runs. Any of that may be on a mount that does not answer, so it warns
/// after a few seconds, and throws an Error at a stop signal or at the join timeout.
Preparation prepare_job(const JobSetup& setup, const Log& log);

}  // namespace muster
