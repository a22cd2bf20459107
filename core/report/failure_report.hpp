#pragma once

#include "base/background_task.hpp"
#include "base/secrets.hpp"
#include "topology/outcome.hpp"

namespace muster {

/// A failed job's last message.
std::string failure_text(const Outcome& outcome);

/// What muster-failure-ROLE-INDEX.json holds.
Json failure_json(const Outcome& outcome, const Redactor& redact);

/// Work on a file or folder, and the warning to give if it is not done in time.
struct FileTask {
  BackgroundTask task;
  std::string if_late;
};

/// Begins to write a failure to the platform's failure file and to the log folder. After a success it removes the
/// reports that are there instead, such as that of a replica which was preempted and came back.
std::vector<FileTask> store_outcome(const Outcome& outcome, const Topology& topology, const Redactor& redact);

}  // namespace muster
