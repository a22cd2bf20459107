#pragma once

#include "base/environment.hpp"
#include "base/scratch_folder.hpp"
#include "mpi_host/pmi1_server.hpp"
#include "mpi_host/pmix_server.hpp"

namespace muster {

/// One replica's part in hosting a round's MPI world. It offers both protocols, since the program may speak either.
class MpiWorld {
 public:
  struct Reports {
    /// A rank aborted or broke MPI's rules: its rank, the job's status, and the rest of a sentence about it.
    std::function<void(int rank, int status, const std::string& what)> failed;
    Callback ready;  // variables() may be called from now on
  };

  /// Every trainer's replica must create one in the same round.
  MpiWorld(EventLoop& loop, const Roster& roster, const Member& member, const fs::path& scratch, AllGather all_gather,
           Reports reports);

  /// What the worker of `rank` needs for PMIx, beyond the settings that it already has in `env`, and the `parameters`
  /// in Open MPI's files.
  [[nodiscard]] StringMap variables(int rank, const Environment& env, const StringMap& parameters, int cpus) const;
  /// Adds the variables for PMI-1 to `env`, and returns the socket that they name.
  [[nodiscard]] Fd connect_pmi1(int rank, Environment& env);

  /// The worker of `rank` has exited with status 0.
  void succeeded(int rank);
  /// Whether no rank on this node has used the world, as far as this replica can tell.
  [[nodiscard]] bool unused() const { return pmix_ && connected_.empty(); }
  [[nodiscard]] bool is_used() const { return !connected_.empty(); }

 private:
  void check_deserters();

  Reports reports_;
  MpiHostContext context_;
  Pmi1Server pmi1_{context_};
  std::optional<ScratchFolder> shared_memory_;
  std::optional<PmixServer> pmix_;
  std::vector<StringMap> variables_;  // by local rank
  std::set<int> connected_;
  std::set<int> finalized_;  // through PMI-1
  std::set<int> exited_;
};

}  // namespace muster
