// Reads the command of a job that has not been submitted yet.
#pragma once

#include "rehearsal/check.hpp"

namespace muster::cli {

/// Finds Muster and any launcher in the command, and tries Muster's own options on the real parser.
CommandReading read_job_command(const kit::Group& group, const fs::path& folder);

}  // namespace muster::cli
