#include "process/leftovers.hpp"

#include <unistd.h>

#include "process/filters.hpp"

namespace muster {
namespace {

// A pool's worker waits for its next task on a pipe or a lock, and nobody is left to give it one.
bool is_idle_pool_worker(const ProcessInfo& process, ProcessKind kind, const Descendants& descendants) {
  const bool is_of_pool = kind == ProcessKind::offshoot || (kind == ProcessKind::interpreter && process.is_fork);
  if (!is_of_pool || process.threads > 1 || descendants.has_children(process.pid)) return false;
  const std::string function = kernel_wait(process.pid);
  return function.ends_with("pipe_read") || contains(function, "futex");
}

LeftoverKind kind_of(const ProcessInfo& process, const Descendants& descendants, ProcessClassifier classify) {
  if (process.has_ended()) return LeftoverKind::program;
  const ProcessKind kind = classify(process.name, process_arguments(process.pid));
  if (kind == ProcessKind::helper) return LeftoverKind::helper;
  if (is_filter(process.pid)) return LeftoverKind::filter;
  if (is_idle_pool_worker(process, kind, descendants)) return LeftoverKind::helper;
  return LeftoverKind::program;
}

}  // namespace

std::vector<Leftover> find_leftovers(const Descendants& descendants, const std::set<pid_t>& spared_sessions,
                                     ProcessClassifier classify) {
  std::vector<Leftover> leftovers;
  for (const ProcessInfo& process : descendants.outside(spared_sessions)) {
    const bool is_anothers_to_reap = process.has_ended() && process.parent != ::getpid();
    if (!is_anothers_to_reap) leftovers.push_back({process, kind_of(process, descendants, classify)});
  }
  return leftovers;
}

std::string names_of(const std::vector<ProcessInfo>& processes) {
  constexpr std::size_t most_named = 6;
  Strings names;
  for (const ProcessInfo& process : processes) {
    if (names.size() < most_named) names.push_back(cat(excerpt(process.name), " (pid ", process.pid, ')'));
  }
  if (names.size() == processes.size()) return join(names, ", ");
  return cat(join(names, ", "), " and ", processes.size() - names.size(), " more");
}

}  // namespace muster
