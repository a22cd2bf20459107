#pragma once

#include <map>

#include "process/process_tree.hpp"

namespace muster {

/// The processes below this one at one moment. They are read once for all workers, so that a question about each
/// worker costs only as much as that worker has processes. This process must be a subreaper, or orphans are missing.
///
/// Parents come before their children in every list. Processes that have ended and are not yet reaped are included.
class Descendants {
 public:
  /// Reads only this process's own tree. It may miss a process whose sibling ends at that moment.
  static Descendants glance();
  /// Reads every process of the machine, and misses none.
  static Descendants scan();

  [[nodiscard]] const std::vector<ProcessInfo>& all() const { return processes_; }
  /// That process and everything below it.
  [[nodiscard]] std::vector<ProcessInfo> below(pid_t root) const;
  /// The processes of that session, whether or not their parents live, and everything below them.
  [[nodiscard]] std::vector<ProcessInfo> of_session(pid_t session) const;
  /// All but the processes of those sessions and what is below them.
  [[nodiscard]] std::vector<ProcessInfo> outside(const std::set<pid_t>& sessions) const;
  [[nodiscard]] bool has_children(pid_t parent) const { return by_parent_.contains(parent); }

 private:
  explicit Descendants(std::vector<ProcessInfo> tree);
  [[nodiscard]] std::vector<ProcessInfo> with_all_below(std::vector<ProcessInfo> roots) const;

  std::vector<ProcessInfo> processes_;
  // These hold places in processes_.
  std::map<pid_t, std::size_t> by_pid_;
  std::multimap<pid_t, std::size_t> by_parent_;
  std::multimap<pid_t, std::size_t> tops_by_session_;  // Those whose parent is in another session.
};

}  // namespace muster
