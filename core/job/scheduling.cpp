#include "job/scheduling.hpp"

#include <csignal>

#include "process/spawn.hpp"

namespace muster {
namespace {

// A scheduler may notice this late that a job's time is up. Any later, the job has been given more time.
constexpr Duration longest_overrun = 1min;

// It is negative during the overrun.
std::optional<Duration> time_left(const Scheduler& scheduler, std::int64_t now) {
  const Duration left = std::chrono::seconds(scheduler.end_time - now);
  if (scheduler.end_time == 0 || left < -longest_overrun) return std::nullopt;
  return left;
}

}  // namespace

Duration time_until_platform_kills(const Habits& habits, const Policy& policy, std::int64_t now) {
  constexpr Duration longest_guess = 10min;
  const std::optional<Duration> left = time_left(habits.scheduler, now);
  if (!left) return longest_guess;
  // To queue the job again, Muster must outlive the workers.
  const Duration after_the_end = policy.recovery.requeues ? policy.grace : 1s * habits.grace_seconds;
  return std::max(*left, 0ms) + after_the_end;
}

// Of a job of two hours, the last five minutes are for saving. Of one of a minute, the second half is.
void stop_ahead_of_scheduler(Policy& policy, Duration time_left, bool is_grace_chosen) {
  constexpr Duration usual_time_to_save = 5min;
  constexpr Duration time_to_requeue = 5s;
  Duration saving_time = std::max(policy.grace, 1ms);
  if (!is_grace_chosen) saving_time = std::max(saving_time, std::min(usual_time_to_save, time_left / 10));
  const Duration limit = std::max(time_left - saving_time - time_to_requeue, time_left / 2);
  Recovery& recovery = policy.recovery;
  if (limit <= 0s || (recovery.time_limit > 0s && recovery.time_limit < limit)) return;
  recovery.time_limit = limit;
  recovery.time_to_save = saving_time;
}

std::string describe_signal(const Scheduler& scheduler, int signal, std::int64_t now) {
  std::string sent = "it was sent " + signal_name(signal);
  const std::optional<Duration> left = time_left(scheduler, now);
  if (!left) return sent;
  if (*left <= 0s) return sent + " at its time limit";
  const Duration shown = *left < 2min ? *left : std::chrono::round<std::chrono::minutes>(*left);
  return cat(sent, ", ", duration_text(shown), " before its time limit");
}

bool calls_for_requeue(const Policy& policy, const Outcome& outcome) {
  const bool is_out_of_time = outcome.stops_whole_job() && outcome.signal == SIGTERM;
  return policy.recovery.requeues && (is_out_of_time || (outcome.failed() && outcome.error.is_of_node));
}

std::string rule_against_requeue(const Policy& policy, const Outcome& outcome, int attempts,
                                 const EarlierRuns& earlier) {
  constexpr int most_requeues_for_nodes = 3;
  const Recovery& recovery = policy.recovery;
  if (attempts == 0) return "its workers have not started in this run";
  if (recovery.max_attempts > 0 && attempts >= recovery.max_attempts)
    return cat("--max-attempts is ", recovery.max_attempts);
  if (outcome.stops_whole_job()) return "";
  if (recovery.no_restart_on.contains(outcome.status)) return cat("--no-restart-on lists status ", outcome.status);
  if (earlier.ends_by_unfit_nodes < most_requeues_for_nodes) return "";
  return cat("it has failed so on ", most_requeues_for_nodes + 1,
             " sets of nodes running, which points at the program");
}

}  // namespace muster
