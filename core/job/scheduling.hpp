// The rules by which a job keeps to its scheduler's times. `now` is in Unix seconds.
#pragma once

#include "rendezvous/policy.hpp"
#include "report/earlier_runs.hpp"
#include "topology/outcome.hpp"

namespace muster {

/// How long the workers may save after the platform's signal, if its own grace period is not known.
Duration time_until_platform_kills(const Habits& habits, const Policy& policy, std::int64_t now);

/// Under --requeue, sets the time limit at which the job must stop in order to have saved before the scheduler's.
/// `is_grace_chosen` says that the user has given the time that a save takes.
void stop_ahead_of_scheduler(Policy& policy, Duration time_left, bool is_grace_chosen);

/// What is known of a signal to the whole job without asking the scheduler.
std::string describe_signal(const Scheduler& scheduler, int signal, std::int64_t now);

/// Whether it is of a kind for which --requeue queues the job again.
bool calls_for_requeue(const Policy& policy, const Outcome& outcome);
/// What forbids that all the same, or "". `attempts` are those of all runs, or 0 if this run has made none.
std::string rule_against_requeue(const Policy& policy, const Outcome& outcome, int attempts,
                                 const EarlierRuns& earlier);

}  // namespace muster
