#include "worlds/piped_runs.hpp"

namespace muster {

void PipedRuns::saw(int copy, const HookReport& report, Clock::time_point now) {
  const std::optional<message::WorldNews>& news = report.news;
  // A launcher answers for its workers.
  if (news && (news->kind != message::WorldNews::Kind::joins || news->is_launched)) return;
  // After a launcher or a world, a program that joins none is a lesser step, such as one that draws a plot.
  if (report.may_join && has_trained_.contains(copy)) return;
  if (!report.may_join) has_trained_.insert(copy);
  std::vector<Run>& runs = last_runs_[copy];
  std::erase_if(runs, [&](const Run& run) { return run.pid == report.pid || !sources_.is_alive(run.pid); });
  const bool is_side_job = std::ranges::any_of(runs, [](const Run& run) { return run.is_settled && !run.is_piped; });
  if (is_side_job) return;
  runs.push_back({report.pid, report.is_piped, report.may_be_killed, !report.may_join});
  if (report.time_left) runs.back().time_limit = now + *report.time_left;
}

void PipedRuns::tick(Clock::time_point now) {
  for (auto& [copy, runs] : last_runs_) {
    for (Run& run : runs) {
      if (run.time_limit && now < *run.time_limit && !sources_.is_alive(run.pid)) run.time_limit.reset();
    }
  }
}

std::optional<PipedRuns::Failure> PipedRuns::hidden_failure(int copy) const {
  if (!last_runs_.contains(copy)) return std::nullopt;
  for (const Run& run : last_runs_.at(copy)) {
    if (!run.is_piped || run.time_limit || sources_.is_alive(run.pid)) continue;
    const std::optional<int> status = sources_.status_of(run.pid);
    const bool has_failed = status ? *status != 0 : !run.may_be_killed;
    if (has_failed) return Failure{status};
  }
  return std::nullopt;
}

}  // namespace muster
