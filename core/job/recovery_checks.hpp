// Whether the options for recovery fit the job.
#pragma once

#include "job/job.hpp"

namespace muster {

/// Throws a usage error if the job has too few nodes for it.
void check_recovery(const Policy& policy);

/// Warnings of options that will not do what they seem to.
std::vector<Finding> recovery_findings(const JobSetup& setup);

}  // namespace muster
