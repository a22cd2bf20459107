#include "process/descendants.hpp"

#include <unistd.h>

namespace muster {

Descendants Descendants::glance() { return Descendants(process_tree(::getpid())); }

Descendants Descendants::scan() { return Descendants(scan_process_tree(::getpid())); }

Descendants::Descendants(std::vector<ProcessInfo> tree) : processes_(std::move(tree)) {
  std::erase_if(processes_, [own = ::getpid()](const ProcessInfo& process) { return process.pid == own; });
  for (std::size_t at = 0; at < processes_.size(); ++at) {
    const ProcessInfo& process = processes_[at];
    const auto parent = by_pid_.find(process.parent);
    if (parent == by_pid_.end() || processes_[parent->second].session != process.session)
      tops_by_session_.emplace(process.session, at);
    by_pid_.emplace(process.pid, at);
    by_parent_.emplace(process.parent, at);
  }
}

std::vector<ProcessInfo> Descendants::with_all_below(std::vector<ProcessInfo> roots) const {
  for (std::size_t at = 0; at < roots.size(); ++at) {
    const auto [first, last] = by_parent_.equal_range(roots[at].pid);
    for (auto child = first; child != last; ++child) roots.push_back(processes_[child->second]);
  }
  return roots;
}

std::vector<ProcessInfo> Descendants::below(pid_t root) const {
  const auto found = by_pid_.find(root);
  if (found == by_pid_.end()) return {};
  return with_all_below({processes_[found->second]});
}

std::vector<ProcessInfo> Descendants::of_session(pid_t session) const {
  std::vector<ProcessInfo> tops;
  std::set<pid_t> known;
  const auto [first, last] = tops_by_session_.equal_range(session);
  for (auto top = first; top != last; ++top) tops.push_back(processes_[top->second]);
  std::vector<ProcessInfo> members = with_all_below(std::move(tops));
  // A process that has made a new session keeps its earlier children, which are then reached twice.
  std::erase_if(members, [&](const ProcessInfo& process) { return !known.insert(process.pid).second; });
  return members;
}

std::vector<ProcessInfo> Descendants::outside(const std::set<pid_t>& sessions) const {
  std::set<pid_t> inside = sessions;
  std::vector<ProcessInfo> rest;
  for (const ProcessInfo& process : processes_) {
    if (sessions.contains(process.session) || inside.contains(process.parent)) inside.insert(process.pid);
    if (!inside.contains(process.pid)) rest.push_back(process);
  }
  return rest;
}

}  // namespace muster
