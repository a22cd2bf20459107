// Embedding Muster. Link to muster::muster.
//
// The library never calls exit, prints nothing, and touches signals only where a function says so.
#pragma once

#include "muster/job.hpp"
#include "muster/worker.hpp"

namespace muster {

/// This process's place by the platform's environment, with `args` decoded. It reads the MUSTER_OPT_* variables.
/// It starts nothing and contacts nobody. In a worker, use Worker::topology().
Topology describe_replica(const Strings& args = {});

struct LaunchOptions {
  Strings args;         // for the workers, as this process got them: the job decodes them
  Strings run_options;  // those of `muster run`, such as {"--procs-per-node", "2"}
  /// While the job runs, pass SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 on to it. An entrypoint wants that.
  bool forward_signals = false;
};

/// Runs this same program as the job's workers, in which Worker::available() holds, and returns the job's exit status.
/// The job runs in a child process on our stdout and stderr, and is stopped if the calling thread ends.
/// It is the short way for an entrypoint. A Job runs any command, and tells more.
int launch(const LaunchOptions& options = {});

}  // namespace muster
