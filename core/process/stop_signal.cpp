#include "process/stop_signal.hpp"

#include <csignal>

#include "process/filters.hpp"

namespace muster {
namespace {

// A stopped process would not act on the signal.
void signal_and_wake(pid_t target, int signal) {
  ::kill(target, signal);
  ::kill(target, SIGCONT);
}

// A session's leader is the command itself, wherever its input comes from.
bool is_commands_filter(const ProcessInfo& process) { return process.pid != process.session && is_filter(process.pid); }

}  // namespace

void forward_signal(const Descendants& descendants, pid_t session, ProcessClassifier classify, int signal) {
  const SignalRoute route = route_signal(descendants.of_session(session), classify, signal, /*ends_job=*/false);
  if (route.is_unwanted()) ::kill(-session, signal);
  for (const pid_t program : route.programs) ::kill(program, signal);
}

// A whole group is signalled at once where it can be, since that also reaches a child that has only just been forked.
std::vector<ProcessInfo> signal_all_but_filters(const std::vector<ProcessInfo>& processes, int signal) {
  std::set<pid_t> groups_with_filters;
  std::vector<ProcessInfo> targets;
  for (const ProcessInfo& process : processes) {
    if (process.has_ended()) continue;
    if (is_commands_filter(process)) {
      groups_with_filters.insert(process.group);
    } else {
      targets.push_back(process);
    }
  }
  std::set<pid_t> signalled_groups;
  for (const ProcessInfo& process : targets) {
    if (groups_with_filters.contains(process.group) || process.group == ::getpgrp()) {
      signal_and_wake(process.pid, signal);
    } else if (signalled_groups.insert(process.group).second) {
      signal_and_wake(-process.group, signal);
    }
  }
  std::erase_if(targets, [signal](const ProcessInfo& process) { return process.ignores(signal); });
  return targets;
}

void StopSignal::send_to_program(const Descendants& descendants, ProcessClassifier classify) {
  const std::vector<ProcessInfo> processes = descendants.of_session(session_);
  const SignalRoute route = route_signal(processes, classify, for_program_, /*ends_job=*/true);
  if (route.is_unwanted()) {
    send_to_all(descendants);
    return;
  }
  route_ = route;
  // The shells come first, or one might start its next command when the program ends.
  for (const pid_t shell : route.shells) {
    if (route.held.contains(shell)) {
      ::kill(shell, SIGSTOP);
    } else {
      signal_and_wake(shell, for_others_);
    }
  }
  for (const pid_t program : route.programs) signal_and_wake(program, for_program_);
  for (const pid_t helper : route.spared) ::kill(helper, SIGCONT);
  for (const ProcessInfo& process : processes) {
    if (std::ranges::count(route.shells, process.pid) > 0 && !process.ignores(for_others_)) others_.push_back(process);
  }
}

// A process without a handler that is still there was started too late to get the signal.
void StopSignal::follow_delivery(const Descendants& descendants, ProcessClassifier classify) {
  const std::vector<ProcessInfo> processes = descendants.of_session(session_);
  route_ = route_signal(processes, classify, for_others_, /*ends_job=*/true);
  route_.held.clear();
  std::ranges::copy_if(processes, std::back_inserter(others_),
                       [this](const ProcessInfo& process) { return process.catches(for_others_); });
  if (route_.is_unwanted() && others_.empty()) send_to_all(descendants);
}

void StopSignal::send_to_held() {
  for (const pid_t shell : route_.shells) {
    if (route_.held.erase(shell) > 0) signal_and_wake(shell, for_others_);
  }
}

// What a launcher has started in other sessions gets the signal from the launcher.
void StopSignal::send_to_all(const Descendants& descendants) {
  std::vector<ProcessInfo> members = descendants.of_session(session_);
  std::erase_if(members, [this](const ProcessInfo& process) { return process.session != session_; });
  // It may not have made its session yet, or /proc may be another PID namespace's.
  if (members.empty() && ::kill(-session_, for_others_) != 0) ::kill(session_, for_others_);
  others_ = signal_all_but_filters(members, for_others_);
}

// A wrapper may have started its next step by now, which is signalled with it. A shell's new children are not, since
// the shell has had the signal and may be running its trap.
void StopSignal::send_to_spared(const Descendants& descendants) {
  std::set<pid_t> spared(route_.spared.begin(), route_.spared.end());
  std::vector<pid_t> roots = route_.shells;
  roots.push_back(session_);
  std::set<pid_t> seen;
  for (const pid_t root : roots) {
    for (const ProcessInfo& process : descendants.below(root)) {
      if (spared.contains(process.parent) && std::ranges::count(roots, process.pid) == 0) spared.insert(process.pid);
      const bool is_due = spared.contains(process.pid) && seen.insert(process.pid).second;
      if (!is_due || is_commands_filter(process)) continue;
      signal_and_wake(process.pid, for_others_);
      if (!process.ignores(for_others_)) others_.push_back(process);
    }
  }
}

// Those that have ended are forgotten at once, before their numbers can be given to strangers.
bool StopSignal::is_program_alive() {
  std::erase_if(route_.programs, [](pid_t pid) {
    const std::optional<ProcessInfo> now = process_info(pid);
    return !now || now->has_ended();
  });
  return !route_.programs.empty();
}

// A shell's fork that was signalled just before its exec has lost the signal.
bool StopSignal::is_any_alive() {
  std::erase_if(others_, [](const ProcessInfo& then) {
    const std::optional<ProcessInfo> now = process_info(then.pid);
    return !now || now->has_ended() || (then.is_fork && !now->is_fork);
  });
  return !others_.empty() || is_program_alive();
}

}  // namespace muster
