// The options of the commands that run a job.
#pragma once

#include "cli/commands.hpp"
#include "cli/platform_options.hpp"
#include "job/job.hpp"

namespace muster::cli {

Option log_level_option();
Log::Level read_log_level(const Arguments& arguments);

Options job_options();
JobOptions read_job_options(const Arguments& arguments);
/// Runs the job, or with --dry-run prints its plan. Returns the status to exit with.
int launch(const Arguments& arguments, JobSetup setup);

/// Runs a job whose workers are this same command. `prepare` checks the decoded options, and may adjust the job's.
int launch_self(const std::string& command, const Invocation& invocation,
                void (*prepare)(const Arguments&, const Topology&, JobOptions&));

}  // namespace muster::cli
