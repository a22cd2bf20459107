#pragma once

#include "base/log.hpp"
#include "topology/outcome.hpp"

namespace muster {

/// What muster-failure-ROLE-INDEX.json holds.
Json failure_json(const Outcome& outcome, const Redactor& redact);

/// Writes a failed job's report to the platform's failure file and to the log folder, and then logs it, last.
void report_failure(const Outcome& outcome, const Topology& topology, const Log& log);

}  // namespace muster
