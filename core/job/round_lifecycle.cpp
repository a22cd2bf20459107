#include "job/round_lifecycle.hpp"

#include <array>
#include <csignal>

namespace muster {
namespace {

// After a failure there is nothing to save, and some frameworks ignore SIGTERM.
constexpr Duration grace_after_failure = 3s;
constexpr Duration grace_for_leftovers = 1s;

}  // namespace

RoundLifecycle::RoundLifecycle(Effects& effects, Duration grace, const Log& log)
    : effects_(effects), grace_(grace), log_(log) {}

void RoundLifecycle::enter(Phase phase) {
  constexpr std::array names = {"setting up", "starting services", "running", "stopping", "draining", "done"};
  phase_ = phase;
  log_.debug("round: ", names.at(static_cast<std::size_t>(phase)));
}

void RoundLifecycle::begin(const Plan& plan, bool needs_mpi) {
  for (const Launch& launch : plan.launches) {
    processes_.push_back({.kind = launch.kind});
    if (launch.kind == Launch::Kind::worker) ++unfinished_workers_;
  }
  has_probe_ = plan.probe.has_value();
  if (!needs_mpi) {
    start_services();
  } else if (const auto problem = effects_.host_mpi()) {
    failed(*problem);
  }
}

void RoundLifecycle::mpi_ready() {
  if (phase_ == Phase::setting_up && !is_decided()) start_services();
}

void RoundLifecycle::start_services() {
  enter(Phase::starting_services);
  start_all(Launch::Kind::service);
  if (is_decided()) return;
  if (has_probe_) {
    effects_.start_probe();
  } else {
    start_workers();
  }
}

void RoundLifecycle::probe_passed() {
  if (phase_ == Phase::starting_services && !is_decided()) start_workers();
}

void RoundLifecycle::start_workers() {
  enter(Phase::running);
  start_all(Launch::Kind::worker);
}

void RoundLifecycle::start_all(Launch::Kind kind) {
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    if (processes_[id].kind != kind) continue;
    if (const auto problem = effects_.start(id)) {
      failed(*problem);
      return;
    }
    processes_[id].has_started = true;
  }
}

void RoundLifecycle::exited(ProcessId process, Exit exit, Clock::time_point now) {
  if (phase_ == Phase::stopping) {
    // A wrapper shell dies of our signal at once, while its child may still be saving a checkpoint, so that child gets
    // the whole grace period. A process that exited by itself has finished, and what it left can be killed soon.
    if (exit.signal == 0) processes_.at(process).kill_leftovers_at = now + grace_for_leftovers;
    kill_if_all_have_ended();
    return;
  }
  if (phase_ > Phase::stopping) return;

  if (exit.status() != 0 || processes_.at(process).kind == Launch::Kind::service) {
    failed(effects_.explain_exit(process, exit));
    return;
  }
  --unfinished_workers_;
  if (unfinished_workers_ > 0 || has_reported_) return;
  has_reported_ = true;
  effects_.report(Outcome{});
}

// Every failure is reported, also after another or after the success. A later one may be the cause of an earlier one,
// and a service may die while other replicas still need it.
void RoundLifecycle::failed(const Outcome& outcome) {
  if (phase_ >= Phase::stopping) return;
  has_reported_ = true;
  effects_.report(outcome);
}

void RoundLifecycle::forward(int signal) {
  if (phase_ > Phase::stopping) return;
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    if (processes_[id].has_started) effects_.signal(id, signal);
  }
}

void RoundLifecycle::stop(const Outcome& cause, Clock::time_point now) {
  if (phase_ >= Phase::stopping) return;
  enter(Phase::stopping);
  effects_.cancel_probe();
  if (cause.kind == Outcome::Kind::signal) {
    kill_at_ = now + grace_;
    forward(cause.signal);
  } else {
    kill_at_ = now + std::min(grace_, grace_after_failure);
    effects_.close_channel();
    forward(SIGTERM);
  }
  forward(SIGCONT);  // A stopped process would not act on the signal.
  kill_if_all_have_ended();
}

void RoundLifecycle::tick(Clock::time_point now) {
  if (phase_ != Phase::stopping) return;
  if (now >= kill_at_) {
    log_.debug("round: the grace period is over");
    kill();
    return;
  }
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    std::optional<Clock::time_point>& deadline = processes_[id].kill_leftovers_at;
    if (!deadline || now < *deadline) continue;
    deadline.reset();
    effects_.signal(id, SIGKILL);
  }
  kill_if_all_have_ended();
}

void RoundLifecycle::kill_if_all_have_ended() {
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    if (processes_[id].has_started && effects_.is_alive(id)) return;
  }
  kill();
}

void RoundLifecycle::kill() {
  if (phase_ != Phase::stopping) return;
  forward(SIGKILL);
  enter(Phase::draining);
  effects_.drain();
}

void RoundLifecycle::drained() {
  if (phase_ == Phase::draining) enter(Phase::done);
}

}  // namespace muster
