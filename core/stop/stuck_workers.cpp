#include "stop/stuck_workers.hpp"

#include <csignal>

namespace muster {
namespace {

// Most workers have gone by the first look.
constexpr Duration before_first_look = 500ms;
constexpr Duration between_stuck_looks = 1500ms;
// Heartbeats stay below these.
constexpr std::uint64_t bytes_of_an_upload = 16 << 10;
constexpr Duration cpu_time_of_computing = 100ms;

std::vector<std::pair<std::string, std::int64_t>> open_collectives(const WorkerSnapshot& worker) {
  std::vector<std::pair<std::string, std::int64_t>> open;
  for (const GroupProgress& group : worker.groups) {
    if (group.waits_in > 0) open.emplace_back(group.group, group.waits_in);
  }
  return open;
}

}  // namespace

bool is_stuck_in_collective(const WorkerSnapshot& before, const WorkerSnapshot& now, const Traffic& between) {
  const auto stands_in_wait = [](const WorkerSnapshot& worker) {
    return worker.is_waiting && !worker.is_moving && worker.helper.empty();
  };
  if (!stands_in_wait(before) || !stands_in_wait(now) || before.stack != now.stack) return false;
  if (between.sent >= bytes_of_an_upload) return false;
  // A backward pass looks like a wait too. Only a record of the collective tells NCCL's spinning from computing.
  if (open_collectives(now).empty()) return between.cpu_time < cpu_time_of_computing;
  return open_collectives(now) == open_collectives(before);
}

StuckWorkers::StuckWorkers(Supervisor& supervisor, const Log& log, const Descendants& descendants, Look look)
    : supervisor_(supervisor), log_(log), look_(std::move(look)) {
  for (const ProcessInfo& process : descendants.all()) {
    if (const auto bytes = bytes_written_by(process.pid)) written_at_signal_[process.pid] = *bytes;
  }
}

void StuckWorkers::begin() {
  if (!next_look_) look_after(before_first_look);
}

void StuckWorkers::look_after(Duration delay) {
  next_look_ = supervisor_.loop().after(delay, [this] {
    look_([this](const ReplicaSnapshot& snapshot) {
      judge(snapshot);
      look_after(between_stuck_looks);
    });
  });
}

// A process that has been started since, or whose counter cannot be read, may be saving.
bool StuckWorkers::has_written(const ProcessInfo& process) const {
  const auto before = written_at_signal_.find(process.pid);
  return before == written_at_signal_.end() || bytes_written_by(process.pid) != before->second;
}

void StuckWorkers::judge(const ReplicaSnapshot& snapshot) {
  std::map<pid_t, Suspect> earlier = std::exchange(suspects_, {});
  const Descendants& descendants = supervisor_.descendants();
  for (const WorkerSnapshot& worker : snapshot.workers) {
    const std::vector<ProcessInfo> processes = descendants.below(worker.pid);
    const auto may_be_saving = [this](const ProcessInfo& process) { return has_written(process); };
    if (!worker.is_waiting || processes.empty() || std::ranges::any_of(processes, may_be_saving)) continue;
    Suspect& suspect = suspects_[worker.pid] = std::move(earlier[worker.pid]);
    const Traffic traffic = suspect.meter.measure(processes);
    if (!is_stuck_in_collective(std::exchange(suspect.seen, worker), worker, traffic)) continue;
    log_.info(cat("killing rank ", worker.rank, ", which cannot be saving: it is still in a collective at ",
                  location_in(worker.stack).text(), ", and has written nothing since the signal"));
    ::kill(worker.pid, SIGKILL);
  }
}

}  // namespace muster
