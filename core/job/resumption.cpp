#include "job/resumption.hpp"

#include "base/background_task.hpp"
#include "job/scheduling.hpp"
#include "process/capture.hpp"
#include "topology/document.hpp"

namespace muster {
namespace {

constexpr Duration time_to_read_journals = 3s;
constexpr Duration time_to_tell_end = 15s;

// A job starts even if its log folder does not answer.
EarlierRuns earlier_runs_of(const JobSetup& setup) {
  if (setup.topology.job_id.empty() || setup.log_folder().empty()) return {};
  JobIdentity job = JobIdentity::of(setup.topology);
  job.job_id = setup.redactor()(job.job_id);
  const auto earlier = std::make_shared<EarlierRuns>();
  const BackgroundTask reading =
      start_in_background([earlier, job, folder = setup.log_folder()] { *earlier = read_earlier_runs(folder, job); });
  return reading.result(time_to_read_journals) ? *earlier : EarlierRuns{};
}

}  // namespace

void resume_count_of_attempts(JobSetup& setup) {
  setup.earlier_runs = earlier_runs_of(setup);
  const int attempts = std::max(setup.earlier_runs.attempts, setup.topology.restarts);
  // Whoever starts a job again that has used its attempts up wants new ones.
  const int most = setup.policy.recovery.max_attempts;
  if (most == 0 || attempts < most) setup.hello.next_attempt = attempts;
  // Only the platform's own restart is sure to be of the same work. A user may have used the job's name again.
  const bool is_same_work = setup.topology.restarts > 0 && setup.earlier_runs.stage < setup.hello.terms.stages;
  if (is_same_work) setup.hello.stage = setup.earlier_runs.stage;
}

void plan_requeue(JobSetup& setup) {
  Scheduler& scheduler = setup.topology.habits.scheduler;
  if (!setup.policy.recovery.requeues) return;
  // The scheduler is asked even if the end is known, since the job may have been given more time since it began.
  if (!scheduler.end_time_command.empty()) {
    const Captured answer = capture({.argv = scheduler.end_time_command, .env = setup.env}, time_to_tell_end);
    if (const std::int64_t end_time = read_unix_time(answer.output); end_time != 0) scheduler.end_time = end_time;
    if (answer.status != 0 && scheduler.end_time == 0) {
      setup.findings.push_back(
          {.level = Finding::Level::warning,
           .problem = "--requeue cannot learn the job's time limit: " + excerpt(trim(answer.errors)),
           .cure = "make the scheduler's commands work where Muster runs"});
    }
  }
  if (scheduler.end_time == 0) return;
  const Duration time_left = std::chrono::seconds(scheduler.end_time - std::time(nullptr));
  stop_ahead_of_scheduler(setup.policy, time_left, setup.options.grace.has_value());
}

}  // namespace muster
