// The options that say how a job goes on after a failure or a loss, and when it stops.
#pragma once

#include "cli/options.hpp"
#include "rendezvous/policy.hpp"

namespace muster::cli {

/// Those that every command which runs a job has.
Options recovery_options();
Recovery read_recovery(const Arguments& arguments);

/// The number of --stop-signal, or 0.
int read_stop_signal(const Arguments& arguments);

}  // namespace muster::cli
