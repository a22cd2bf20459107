#include "process/filter_watch.hpp"

#include <unistd.h>

#include <csignal>
#include <utility>

namespace muster {
namespace {

constexpr Duration between_filter_looks = 5ms;
constexpr Duration time_to_become_filter = 250ms;
constexpr Duration longest_idleness = 3s;
constexpr Duration longest_wait_for_reader = 10min;
constexpr Duration idleness_before_signal = 700ms;

}  // namespace

// A data loader's processes, or a server in the background, may hold the pipes open too, and are not waited for.
bool FilterWatch::is_any_at_work(Duration waited) const {
  return std::ranges::any_of(descendants_in_session(context_.session), [waited](const ProcessInfo& process) {
    // A shell connects a filter's input only after it has forked it.
    const bool may_become_filter = process.state == 'R' && waited < time_to_become_filter;
    return may_become_filter || is_filter_at_work(process);
  });
}

std::uint64_t FilterWatch::activity() const {
  std::uint64_t sum = context_.bytes_written();
  for (const ProcessInfo& process : descendants_in_session(context_.session)) {
    if (is_filter(process.pid)) sum += process.cpu_time.count();
  }
  return sum;
}

void FilterWatch::await(Duration patience, bool waits_for_reader, Callback callback) {
  if (!is_any_at_work(0s)) {
    callback();
    return;
  }
  const auto start = Clock::now();
  const auto look = [=, this, callback = std::move(callback), deadline = start + patience, last_activity = start,
                     seen = activity()]() mutable {
    const auto now = Clock::now();
    const auto waited = std::chrono::floor<Duration>(now - start);
    const bool is_held_back = waits_for_reader && context_.is_held_back() && waited < longest_wait_for_reader;
    if (is_held_back) deadline = now + patience;
    const std::uint64_t current = activity();
    if (is_held_back || current != std::exchange(seen, current)) last_activity = now;
    if (now < deadline && now - last_activity < longest_idleness && is_any_at_work(waited)) return;
    waiting_.reset();
    callback();
  };
  waiting_ = context_.loop.every(between_filter_looks, look);
}

// A script's trap may still be saving, and would die of its next line if its filter had gone.
void FilterWatch::signal_filters_last(const std::set<pid_t>& pids, int signal) {
  std::vector<pid_t> filters;
  for (const pid_t pid : pids) {
    if (pid != context_.session && is_filter(pid)) {
      filters.push_back(pid);
    } else {
      ::kill(pid, signal);
    }
  }
  if (filters.empty()) return;
  const auto look = [this, filters, signal, seen = context_.bytes_written()]() mutable {
    const std::uint64_t written = context_.bytes_written();
    const bool is_flowing = written != std::exchange(seen, written);
    const bool is_script_there =
        std::ranges::count(descendants_in_session(context_.session), context_.session, &ProcessInfo::pid) > 0;
    if (is_flowing || is_script_there) return;
    note_end();
    for (const pid_t filter : filters) {
      if (::getsid(filter) == context_.session) ::kill(filter, signal);
    }
    stopping_.reset();
  };
  stopping_ = context_.loop.every(idleness_before_signal, look);
}

void FilterWatch::note_end() {
  for (const ProcessInfo& process : descendants_in_session(context_.session)) {
    if (cut_off_ && process.pid != context_.session && is_filter_at_work(process))
      std::exchange(cut_off_, nullptr)(process.name);
  }
}

}  // namespace muster
