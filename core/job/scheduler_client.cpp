#include "job/scheduler_client.hpp"

#include "base/format.hpp"
#include "job/scheduling.hpp"

namespace muster {
namespace {

constexpr Duration time_to_answer = 5s;
constexpr Duration requeue_timeout = 20s;

}  // namespace

SchedulerClient::~SchedulerClient() {
  if (command_) supervisor_.forget(command_->pid);
}

void SchedulerClient::name_cause(const Outcome& outcome, const Named& named) {
  const Scheduler& scheduler = setup_.topology.habits.scheduler;
  if (outcome.stop != Outcome::Stop::by_scheduler || !setup_.topology.replica.is_leader() ||
      scheduler.state_command.empty()) {
    named(outcome);
    return;
  }
  const auto answer = [this, &scheduler, outcome, named] {
    Outcome with_cause = outcome;
    const auto fits = [this](const StopCause& cause) { return contains(state_, cause.mark); };
    const auto cause = std::ranges::find_if(scheduler.stop_causes, fits);
    if (cause != scheduler.stop_causes.end()) with_cause.summary = cause->text;
    named(with_cause);
  };
  if (asking_ == Step::done || requeueing_ != Step::not_begun) {
    answer();
    return;
  }
  awaiting_state_.emplace_back(answer);
  if (asking_ == Step::not_begun) ask_for_state();
}

void SchedulerClient::ask_for_state() {
  asking_ = Step::under_way;
  run(setup_.topology.habits.scheduler.state_command, time_to_answer, [this](const Captured& answer) {
    log_.debug("the scheduler says: ", trim(answer.output), trim(answer.errors));
    state_ = answer.output;
    asking_ = Step::done;
    for (const Callback& waiting : std::exchange(awaiting_state_, {})) waiting();
  });
}

bool SchedulerClient::wind_up(const Outcome& outcome, int attempts) {
  if (requeueing_ != Step::not_begun) return requeueing_ == Step::done;
  if (!calls_for_requeue(setup_.policy, outcome)) return true;
  if (command_) return false;
  const std::string rule = rule_against_requeue(setup_.policy, outcome, attempts, setup_.earlier_runs);
  if (!rule.empty()) {
    log_.warn("the job is not queued again, since " + rule);
    return true;
  }
  requeue_if_allowed(outcome.unfit_hosts);
  return requeueing_ == Step::done;
}

void SchedulerClient::requeue_if_allowed(const Strings& unfit_hosts) {
  requeueing_ = Step::under_way;
  run(setup_.topology.habits.scheduler.may_requeue_command, requeue_timeout,
      [this, unfit_hosts](const Captured& answer) {
        if (trim(answer.output) == "yes") {
          requeue(unfit_hosts);
        } else {
          end_requeueing(answer);
        }
      });
}

// The log is told first, since the requeue ends whatever carries it, such as srun.
void SchedulerClient::requeue(const Strings& unfit_hosts) {
  const std::string hosts = join(unfit_hosts, ",");
  log_.warn(cat("the job is being queued again", hosts.empty() ? "" : ", without " + printable(hosts), " (--requeue)"));
  Strings command = setup_.topology.habits.scheduler.requeue_command;
  command.push_back(hosts);
  run(command, requeue_timeout, [this](const Captured& answer) { end_requeueing(answer); });
}

void SchedulerClient::end_requeueing(const Captured& answer) {
  requeueing_ = Step::done;
  if (answer.status == 0) return;
  const std::string errors = printable(join(split(answer.errors, "\n"), "; "));
  log_.warn("--requeue has failed: " + (errors.empty() ? "the scheduler does not answer" : errors));
}

// The scheduler's signal to the job must not end the command, least of all the signal that a requeue itself brings.
void SchedulerClient::run(const Strings& argv, Duration timeout, const Finished& finished) {
  try {
    command_ = spawn({.argv = argv, .env = setup_.env, .ignored_signals = {SIGTERM, SIGUSR1, SIGUSR2}});
  } catch (const Error& error) {
    finished({.status = error.status(), .errors = error.what()});
    return;
  }
  deadline_ = supervisor_.loop().after(timeout, [this] { ::kill(-command_->pid, SIGKILL); });
  supervisor_.on_exit_of(command_->pid, [this, finished](Exit exit) {
    deadline_.reset();
    const Spawned ended = *std::exchange(command_, std::nullopt);
    const auto rest_of = [](const Fd& pipe) { return read_until_closed(pipe, 100ms).value_or(""); };
    finished({exit.status(), rest_of(ended.out), rest_of(ended.err)});
  });
}

std::set<pid_t> SchedulerClient::sessions() const {
  if (!command_) return {};
  return {command_->pid};
}

}  // namespace muster
