// What a leader prepares for a job that the platform starts more than once. All of it may block.
#pragma once

#include "job/job.hpp"

namespace muster {

/// Lets the attempts go on counting, if this job has run before.
void resume_count_of_attempts(JobSetup& setup);

/// Under --requeue, sets the time at which the job stops, or adds a finding that says why it cannot.
void plan_requeue(JobSetup& setup);

}  // namespace muster
