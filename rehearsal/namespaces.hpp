// Nodes as Linux namespaces. None of this needs root.
#pragma once

#include <sys/types.h>

#include <map>

#include "base/files.hpp"

namespace muster {

/// Makes this process root in a user namespace of its own. Call it before any thread starts.
/// Throws an input error that says why the system does not allow that.
void enter_user_namespace();

/// Moves the calling thread, and so its children, into a new and empty network.
void enter_empty_network();

/// A node's own network, host name, /dev/shm and process tree. They last until its keeper, a child, is killed.
class NodeNamespaces {
 public:
  /// `mounts` has, for a path on the node, the file or folder to show there. A folder at the top need not exist yet.
  NodeNamespaces(const std::string& host_name, const std::map<fs::path, fs::path>& mounts,
                 const fs::path& empty_folder);

  /// The keeper's process id, by which `ip` can name the node's network.
  [[nodiscard]] pid_t pid() const { return pid_; }

  // The next two are meant for Command::before_exec.
  void join_network() const;
  /// Returns in a new process on the node, while the caller stays to pass on signals and the exit status.
  /// With `as_init` it is PID 1 of a process tree of its own.
  void join(bool as_init) const;

 private:
  pid_t pid_;
};

}  // namespace muster
