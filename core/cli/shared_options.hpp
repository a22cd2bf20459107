// The options that several commands take, and their readers.
#pragma once

#include "cli/commands.hpp"
#include "job/job.hpp"
#include "platform/platforms.hpp"

namespace muster::cli {

Options plugin_options();
Strings plugin_folders(const Arguments& arguments);

/// Those that decide how the environment is read, plugin_options() included.
Options platform_options();
/// The topology of this replica, with `args` decoded.
Topology describe_replica(const Arguments& arguments, const Environment& env, const Strings& args);

/// Those that decide how the job is run.
Options job_options();
JobOptions read_job_options(const Arguments& arguments);
/// Runs the job, or with --dry-run prints its plan. Returns the status to exit with.
int launch(const Arguments& arguments, const JobSetup& setup);

/// Runs a job whose workers are this same command. `prepare` checks the decoded options, and may adjust the job's.
int launch_self(const std::string& command, const Invocation& invocation,
                void (*prepare)(const Arguments&, const Topology&, JobOptions&));

}  // namespace muster::cli
