#include "rendezvous/surveys.hpp"

#include "blame/status_view.hpp"

namespace muster {
namespace {

constexpr Duration time_to_answer = 300ms;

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

void Surveys::open(Depth depth, Answered answered) {
  const int id = ++context_.last_survey;
  Open& survey = open_[id];
  survey = {context_.roster, depth, context_.now + time_to_look(depth) + time_to_answer, std::move(answered)};
  std::vector<LinkId> asked;
  for (const Member& trainer : survey.roster->trainers) {
    const Seat& seat = context_.seating.seat_in_round(trainer.replica);
    survey.hosts[trainer.replica] = seat.hello.host;
    if (context_.seating.has_departed(trainer.replica)) {
      survey.finished.insert(trainer.replica);
    } else {
      asked.push_back(seat.link);
    }
  }
  context_.send(asked, message::Survey{id, depth});
}

void Surveys::answer(Replica trainer, const message::Surveyed& answer) {
  const auto found = open_.find(answer.id);
  if (found == open_.end() || !found->second.hosts.contains(trainer)) return;
  Open& survey = found->second;
  survey.answers[trainer] = answer.snapshot;
  if (survey.answers.size() + survey.finished.size() == survey.hosts.size()) close(answer.id);
}

void Surveys::tick() {
  std::vector<int> late;
  for (const auto& [id, survey] : open_) {
    if (context_.now >= survey.deadline) late.push_back(id);
  }
  for (const int id : late) close(id);
}

void Surveys::close(int id) {
  Open survey = std::move(open_.extract(id).mapped());
  bool has_launcher = false;
  bool has_own_counts = false;  // That show a wait. A framework may have counts for only some of its groups.
  std::multimap<int, MonitoredProcess> monitored;
  for (const auto& [trainer, answer] : survey.answers) {
    for (const WorkerSnapshot& worker : answer.workers) {
      has_launcher = has_launcher || worker.is_launched;
      has_own_counts = has_own_counts || std::ranges::any_of(worker.groups, &GroupProgress::waits_in);
    }
    for (const MonitoredProcess& process : answer.monitored) monitored.emplace(process.pid, process);
  }
  std::vector<WorkerSnapshot> workers;
  std::vector<Member> by_rank = survey.roster->trainers;
  std::ranges::sort(by_rank, {}, &Member::first_rank);
  for (const Member& trainer : by_rank) {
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
  if (survey.depth == Depth::evidence && context_.log.shows(Log::Level::debug))
    context_.log.debug("leader: the workers are ", evidence_json(workers).dump());
  survey.answered({.round = survey.roster->round, .phase = "running", .workers = std::move(workers)});
}

}  // namespace muster
