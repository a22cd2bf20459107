// Blame may guess, since the job has failed anyway. What is found here ends a job, so it asks for more. A backward pass
// or a compilation looks like a wait on the stack, and a rank may leave early while another saves for an hour.
#include "blame/standstill.hpp"

#include <map>
#include <set>

#include "blame/blame.hpp"

namespace muster {
namespace {

using State = WorkerSnapshot::State;

bool stands_still(const WorkerSnapshot& worker, Duration least_wait) {
  return !worker.is_moving && (worker.stack.empty() || worker.still_for >= least_wait);
}

bool has_open_collective(const WorkerSnapshot& worker) {
  return std::ranges::any_of(worker.groups, &GroupProgress::waits_in);
}

bool surely_waits(const WorkerSnapshot& worker, Duration least_wait) {
  if (worker.has_ended() || !stands_still(worker, least_wait)) return false;
  return worker.is_in_collective || (worker.is_waiting && has_open_collective(worker)) || worker.idle_for >= least_wait;
}

// What the ranks that cannot move have done in one group.
struct StuckGroup {
  std::int64_t least_entered = std::numeric_limits<std::int64_t>::max();
  std::map<std::int64_t, std::set<std::string>> calls;  // By the number of the collective that they wait in.
};

// A rank is held by those that are behind it in a group, or that have called something else in its collective's place.
// Ranks that none of the rest holds are taken away, until a circle is left, or nobody.
bool has_circle(Workers stuck) {
  for (std::size_t before = 0; before != stuck.size();) {
    before = stuck.size();
    std::map<std::string, StuckGroup> groups;
    for (const WorkerSnapshot* worker : stuck) {
      for (const GroupProgress& own : worker->groups) {
        StuckGroup& group = groups[own.group];
        group.least_entered = std::min(group.least_entered, own.entered);
        group.calls[own.waits_in].insert(own.operation + own.sizes);
      }
    }
    const auto is_held = [&](const GroupProgress& own) {
      const StuckGroup& group = groups.at(own.group);
      return own.waits_in > 0 && (group.least_entered < own.waits_in || group.calls.at(own.waits_in).size() > 1);
    };
    std::erase_if(stuck, [&](const WorkerSnapshot* worker) { return std::ranges::none_of(worker->groups, is_held); });
  }
  return !stuck.empty();
}

Duration idleness_of(const WorkerSnapshot& worker) {
  if (worker.is_moving) return 0s;
  Duration idleness = worker.idle_for;
  if (!worker.stack.empty()) idleness = std::min(idleness, worker.still_for);
  if (worker.since_progress >= 0s) idleness = std::min(idleness, worker.since_progress);
  return idleness;
}

}  // namespace

Standstill find_standstill(const JobSnapshot& job, Duration least_wait) {
  Workers stuck;
  for (const WorkerSnapshot& worker : job.workers) {
    if (has_open_collective(worker) && stands_still(worker, least_wait)) stuck.push_back(&worker);
  }
  if (has_circle(stuck)) return {.is_certain = true};

  Blame blame = find_blame(job, least_wait);
  const auto has_raised = [](const WorkerSnapshot* worker) { return worker->state == State::failing; };
  if (!blame.waiting.empty() && std::ranges::any_of(blame.culprits, has_raised)) return {.is_certain = true};
  std::erase_if(blame.waiting, [&](const WorkerSnapshot* worker) { return !surely_waits(*worker, least_wait); });
  if (blame.waiting.empty() || job.workers.size() == 1) return {};
  if (!blame.culprits.empty() && std::ranges::all_of(blame.culprits, &WorkerSnapshot::has_ended))
    return {.is_certain = true};

  const std::set<const WorkerSnapshot*> culprits(blame.culprits.begin(), blame.culprits.end());
  Standstill standstill{.idle_for = Duration::max()};
  for (const WorkerSnapshot& worker : job.workers) {
    // Without a culprit, any of them may be the awaited one.
    const bool is_awaited = culprits.empty() || culprits.contains(&worker);
    if (is_awaited && !worker.has_ended()) standstill.idle_for = std::min(standstill.idle_for, idleness_of(worker));
    for (const GroupProgress& group : worker.groups) standstill.timeout = std::max(standstill.timeout, group.timeout);
  }
  return standstill;
}

}  // namespace muster
