#include "rendezvous/surveys.hpp"

namespace muster {
namespace {

// Under a launcher the roster does not have the workers' ranks.
std::vector<WorkerSnapshot> unreachable_workers(const Member& trainer, bool has_launcher) {
  if (has_launcher) return {WorkerSnapshot{}};
  std::vector<WorkerSnapshot> workers(trainer.workers);
  for (int worker = 0; worker < trainer.workers; ++worker) workers[worker].rank = trainer.first_rank + worker;
  return workers;
}

// Containers repeat each other's pids, and the monitor may even be another job's, so the address must fit too.
void add_monitored(WorkerSnapshot& worker, const Member& trainer, const std::multimap<int, MonitoredProcess>& by_pid) {
  const auto [first, last] = by_pid.equal_range(worker.pid);
  for (auto entry = first; entry != last; ++entry) {
    if (entry->second.address != trainer.address) continue;
    worker.groups.push_back(entry->second.progress);
    worker.groups.back().waited = Duration::max();  // The monitor does not say, but two looks have agreed.
  }
}

}  // namespace

int Surveys::open(std::shared_ptr<const Roster> roster, std::map<Replica, std::string> hosts, Time deadline,
                  Answered answered) {
  ++last_id_;
  open_[last_id_] = {std::move(roster), std::move(hosts), deadline, std::move(answered)};
  return last_id_;
}

void Surveys::answer(int id, Replica trainer, const ReplicaSnapshot& snapshot) {
  const auto survey = open_.find(id);
  if (survey == open_.end() || !survey->second.hosts.contains(trainer)) return;
  survey->second.answers[trainer] = snapshot;
  if (survey->second.answers.size() + survey->second.finished.size() == survey->second.hosts.size()) close(id);
}

void Surveys::tick(Time now) {
  std::vector<int> late;
  for (const auto& [id, survey] : open_) {
    if (now >= survey.deadline) late.push_back(id);
  }
  for (const int id : late) close(id);
}

void Surveys::close(int id) {
  Open survey = std::move(open_.extract(id).mapped());
  bool has_launcher = false;
  bool has_own_counts = false;
  std::multimap<int, MonitoredProcess> monitored;
  for (const auto& [trainer, answer] : survey.answers) {
    for (const WorkerSnapshot& worker : answer.workers) {
      has_launcher = has_launcher || worker.is_launched;
      has_own_counts = has_own_counts || !worker.groups.empty();
    }
    for (const MonitoredProcess& process : answer.monitored) monitored.emplace(process.pid, process);
  }
  std::vector<WorkerSnapshot> workers;
  for (const Member& trainer : survey.roster->trainers) {
    const auto answer = survey.answers.find(trainer.replica);
    const bool is_silent = answer == survey.answers.end();
    for (WorkerSnapshot& worker : is_silent ? unreachable_workers(trainer, has_launcher) : answer->second.workers) {
      if (survey.finished.contains(trainer.replica)) worker.state = WorkerSnapshot::State::finished;
      worker.node = trainer.platforms_node;
      worker.replica = trainer.replica.name();
      worker.host = survey.hosts.at(trainer.replica);
      if (!has_own_counts) add_monitored(worker, trainer, monitored);
      workers.push_back(std::move(worker));
    }
  }
  survey.answered(std::move(workers));
}

}  // namespace muster
