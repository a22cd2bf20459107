// From something that went wrong on this replica to the outcome that it proposes: who, where, and why.
#pragma once

#include "diagnose/worker_failure.hpp"
#include "job/job.hpp"
#include "process/child.hpp"

namespace muster {

class FailureAttribution {
 public:
  FailureAttribution(const JobSetup& setup, const Roster& roster, const Log& log)
      : setup_(setup),
        roster_(roster),
        log_(log),
        trainer_(setup.topology.replica.is_trainer() ? roster.find(setup.topology.replica) : nullptr) {}

  /// `has_peers` says whether it may have died of another process's death.
  [[nodiscard]] Outcome of_exit(const Launch& launch, const Child& child, Exit exit, bool has_peers) const;
  /// For a process that has not exited. The summary comes as the end of a sentence, such as "did not finish".
  [[nodiscard]] Outcome of_process(const Launch& launch, const Child& child, Outcome outcome) const;
  /// Likewise, for a rank, or with -1 for the replica itself.
  [[nodiscard]] Outcome of_rank(int rank, Outcome outcome) const;
  [[nodiscard]] Outcome of_start(const Error& error) const;

 private:
  [[nodiscard]] Outcome named(const std::string& who, int rank, Outcome outcome) const;

  const JobSetup& setup_;
  const Roster& roster_;
  const Log& log_;
  const Member* trainer_;
  MemoryWatch memory_;
};

}  // namespace muster
