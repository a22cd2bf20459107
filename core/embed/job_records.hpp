// Between the Job handle's types and what `muster` takes and prints.
#pragma once

#include "muster/job.hpp"
#include "process/spawn.hpp"

namespace muster {

/// `muster` and its subcommand, which ends with the thread that spawns it.
Command muster_command(const std::string& subcommand);

/// The words after `muster run`.
Strings run_arguments(const Job::Options& options);

Job::Event read_event(const Json& line);
/// `told` is the failure in the last line of the event file, if that line has come. It is null after a success.
Job::Outcome read_outcome(const std::optional<Json>& told, Exit exit);
Job::Status read_status(const Json& status);

}  // namespace muster
