#pragma once

#include "base/log.hpp"
#include "rehearsal/cluster.hpp"
#include "rehearsal/fault.hpp"

namespace muster {

struct EmulationOptions {
  std::vector<Fault> faults;
  Log::Level log_level = Log::Level::info;
};

/// Runs the containers until the job is over by the platform's rule, and returns its status.
/// It takes over the process as its init: see supervise.
int run_emulation(const Cluster& cluster, const EmulationOptions& options, const Environment& env);

}  // namespace muster
