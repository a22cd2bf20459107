#pragma once

#include "base/background_task.hpp"
#include "base/secrets.hpp"
#include "report/log_folder.hpp"
#include "topology/outcome.hpp"

namespace muster {

/// A failed job's last message.
std::string failure_text(const Outcome& outcome);

/// What muster-failure-ROLE-INDEX.json holds, besides the job's identity.
Json failure_json(const Outcome& outcome, const Redactor& redact);

/// Work on a file or folder, and the warning to give if it is not done in time.
struct FileTask {
  BackgroundTask task;
  std::string if_late;
};

struct ReportPlaces {
  std::string failure_file;           // The platform's, or "".
  std::shared_ptr<LogFolder> folder;  // May be null.
  std::set<std::string> present;      // See LogFolder::store_report.
};

/// Begins to write a failure to the platform's failure file and to the log folder. After a success it removes this
/// job's reports instead, such as that of a replica which was preempted and came back. `earlier` is the result of an
/// earlier call for the same places, whose work must not undo this one's.
std::vector<FileTask> store_outcome(const Outcome& outcome, const ReportPlaces& places, const Redactor& redact,
                                    const std::vector<FileTask>& earlier = {});

/// The last line: see event_file.hpp.
void add_to_event_file(const std::string& files, const Outcome& outcome, const Redactor& redact);

}  // namespace muster
