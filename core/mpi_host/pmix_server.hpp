#pragma once

#include <mutex>
#include <set>

#include "base/files.hpp"
#include "mpi_host/host_context.hpp"
#include "mpi_host/pmix_module.hpp"

namespace muster {

/// Serves PMIx, which Open MPI speaks, to all the ranks on this node. Only a node's first replica has one.
class PmixServer {
 public:
  /// Throws an input error that says what to install if libpmix is missing.
  PmixServer(const MpiHostContext& context, const fs::path& folder);
  PmixServer(const PmixServer&) = delete;
  PmixServer& operator=(const PmixServer&) = delete;
  ~PmixServer();

  /// The variables that lead each rank on this node here.
  [[nodiscard]] const std::map<int, StringMap>& variables() const { return variables_; }
  /// It is true before the rank's call returns. An event on the loop might come only after that of the rank's exit.
  [[nodiscard]] bool has_finalized(int rank) const;

 private:
  [[nodiscard]] pmix::Events events();
  void post(Callback callback);
  void note_finalized(int rank);
  void fence(const std::vector<int>& ranks, std::string data, void* ticket);

  const MpiHostContext& context_;
  const pmix::Module& module_;
  std::shared_ptr<void> alive_ = std::make_shared<int>();
  std::map<int, StringMap> variables_;
  std::map<std::string, int> fences_held_;  // for each set of ranks
  std::set<void*> open_tickets_;
  mutable std::mutex finalized_mutex_;
  std::set<int> finalized_;  // PMIx's own thread adds to it.
};

}  // namespace muster
