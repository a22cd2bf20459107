// What `muster status` prints.
#pragma once

#include "topology/snapshot.hpp"

namespace muster {

std::string status_text(const JobSnapshot& job, bool with_stacks);
Json status_json(const JobSnapshot& job, bool with_stacks);

/// All that blame goes by, for the debug log. The snapshots in tests/data/snapshots were recorded so.
Json evidence_json(const std::vector<WorkerSnapshot>& workers);

/// As in `muster status --json` and the journal.
Json usage_json(const Usage& usage);

}  // namespace muster
