// Which jobs the journals of a log folder hold, and which lines are whose.
#pragma once

#include <functional>

#include "base/files.hpp"
#include "report/job_identity.hpp"

namespace muster {

/// The lines of one leader.
struct IndexedRun {
  fs::path journal;
  JobIdentity identity;
  double began = 0;  // These three are in seconds since 1970.
  std::optional<double> first_start;
  double last_event = 0;
  bool resumes = false;  // Its first attempt is not attempt 0.
  std::string verdict;   // "" if it has not ended the job.
};

struct IndexedJob {
  std::vector<IndexedRun> runs;  // There are several if the platform has started the leader again.

  /// Such as "3fa81c07 (job 4711, status 3)".
  [[nodiscard]] std::string title() const;
  /// By one of its runs, its id or its trial.
  [[nodiscard]] bool is_called(const std::string& name) const;
};

/// In the order in which their last leaders began. Throws an input error if there is none, or if a journal cannot be
/// read or is of a later release's format.
std::vector<IndexedJob> index_jobs(const std::vector<fs::path>& journals);

/// Gives each of that run's lines, its `job` line first. Returns how many lines of its journal are damaged.
int read_run(const IndexedRun& run, const std::function<void(const Json& line)>& take);

}  // namespace muster
