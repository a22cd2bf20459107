#pragma once

#include "base/time.hpp"
#include "rehearsal/cluster.hpp"

namespace muster {

struct Fault {
  enum class Kind : std::uint8_t {
    kill,       // SIGKILL
    preempt,    // SIGTERM, and SIGKILL after the platform's grace period
    freeze,     // SIGSTOP, for good
    late,       // the node starts only then
    absent,     // it never starts
    partition,  // its packets are dropped, for good; isolated nodes only, as is the next
    late_dns,   // its name resolves only then
  };

  Kind kind = Kind::kill;
  int machine = 0;
  Duration at{};
};

/// Runs the containers until the job is over by the platform's rule, and returns its status.
/// It takes over the process as its init: see supervise.
int run_emulation(const Cluster& cluster, const std::vector<Fault>& faults, const Environment& env);

}  // namespace muster
