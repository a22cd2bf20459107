#include "job/round_lifecycle.hpp"

#include <array>
#include <csignal>
#include <utility>

namespace muster {
namespace {

// After a failure there is nothing to save, and some frameworks ignore SIGTERM.
constexpr Duration grace_after_failure = 3s;
constexpr Duration grace_for_leftovers = 1s;
// A wrapper mostly ends with its program, and a `tee` still has the last lines to write.
constexpr Duration grace_for_spared = 300ms;

}  // namespace

RoundLifecycle::RoundLifecycle(Effects& effects, Duration grace, const Log& log)
    : effects_(effects), grace_(grace), log_(log) {}

void RoundLifecycle::enter(Phase phase) {
  constexpr std::array names = {"setting up", "starting services", "running", "stopping", "draining", "done"};
  phase_ = phase;
  log_.debug("round: ", names.at(static_cast<std::size_t>(phase)));
}

void RoundLifecycle::run_setup(std::size_t commands) {
  processes_.assign(commands, {.kind = Launch::Kind::setup});
  continue_setup(0);
}

void RoundLifecycle::continue_setup(ProcessId next) {
  if (is_decided()) return;
  if (next < processes_.size()) {
    start(next);
  } else {
    effects_.set_up();
  }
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
  } else if (std::ranges::count(processes_, Launch::Kind::probe, &Process::kind) > 0) {
    start_all(Launch::Kind::probe);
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
    if (processes_[id].kind == kind && !start(id)) return;
  }
}

bool RoundLifecycle::start(ProcessId process) {
  if (const auto problem = effects_.start(process)) {
    failed(*problem);
    return false;
  }
  processes_[process].has_started = true;
  return true;
}

void RoundLifecycle::dismiss(ProcessId process) {
  processes_.at(process).is_dismissed = true;
  // Any other signal would run its traps, which may clean away files that the remaining copy needs.
  effects_.signal(process, SIGKILL);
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

  const Launch::Kind kind = processes_.at(process).kind;
  const bool has_succeeded = exit.status() == 0 || processes_[process].is_dismissed;
  if (!has_succeeded || kind == Launch::Kind::service) {
    failed(effects_.explain_exit(process, exit));
    return;
  }
  if (kind == Launch::Kind::setup) continue_setup(process + 1);
  if (kind == Launch::Kind::probe) probe_passed();
  if (kind != Launch::Kind::worker) return;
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
    const Process& process = processes_[id];
    if (process.has_started && process.kind == Launch::Kind::worker) effects_.signal_program(id, signal, false);
  }
}

void RoundLifecycle::signal_all(int signal) {
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    if (processes_[id].has_started) effects_.signal(id, signal);
  }
}

void RoundLifecycle::stop(const Outcome& cause, Clock::time_point now, int for_programs) {
  if (phase_ >= Phase::stopping) return;
  enter(Phase::stopping);
  effects_.cancel_probe();
  is_signalled_ = cause.kind == Outcome::Kind::signal;
  stop_signal_ = is_signalled_ ? cause.signal : SIGTERM;
  kill_at_ = now + (is_signalled_ ? grace_ : std::min(grace_, grace_after_failure));
  if (!is_signalled_) effects_.close_channel();
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    Process& process = processes_[id];
    if (!process.has_started) continue;
    if (is_signalled_ && process.kind == Launch::Kind::service) {
      process.awaits_signal = true;
    } else if (is_signalled_ && process.kind == Launch::Kind::worker) {
      effects_.signal_program(id, for_programs == 0 ? stop_signal_ : for_programs, true);
      process.is_saving = effects_.is_program_alive(id);
    } else {
      effects_.signal(id, stop_signal_);
    }
  }
  signal_services_unless_needed();
  signal_all(SIGCONT);  // A stopped process would not act on the signal.
  kill_if_all_have_ended();
}

void RoundLifecycle::tick(Clock::time_point now) {
  if (phase_ != Phase::stopping) return;
  if (now >= kill_at_) {
    log_.debug("round: the grace period is over");
    for (ProcessId id = 0; id < processes_.size(); ++id) {
      const bool was_to_save = is_signalled_ && processes_[id].kind == Launch::Kind::worker;
      if (was_to_save && processes_[id].has_started && is_there(id)) effects_.cut_off(id);
    }
    kill();
    return;
  }
  for (ProcessId id = 0; id < processes_.size(); ++id) watch_ending(id, now);
  signal_services_unless_needed();
  kill_if_all_have_ended();
}

// A driver may need its cluster in order to save.
void RoundLifecycle::signal_services_unless_needed() {
  if (std::ranges::any_of(processes_, &Process::is_saving)) return;
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    if (std::exchange(processes_[id].awaits_signal, false)) effects_.signal(id, stop_signal_);
  }
}

// Nothing of a worker is touched while its program saves. Those that were spared get the signal after that.
void RoundLifecycle::watch_ending(ProcessId id, Clock::time_point now) {
  Process& process = processes_[id];
  if (process.is_saving) {
    if (effects_.is_program_alive(id)) return;
    process.is_saving = false;
    process.signal_spared_at = now + grace_for_spared;
    if (process.kill_leftovers_at) process.kill_leftovers_at = now + grace_for_leftovers;
  }
  if (process.signal_spared_at && now >= *process.signal_spared_at) {
    process.signal_spared_at.reset();
    effects_.signal_spared(id, stop_signal_);
  }
  if (process.kill_leftovers_at && now >= *process.kill_leftovers_at) {
    process.kill_leftovers_at.reset();
    effects_.signal(id, SIGKILL);
  }
}

void RoundLifecycle::kill_if_all_have_ended() {
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    if (processes_[id].has_started && is_there(id)) return;
  }
  kill();
}

void RoundLifecycle::kill() {
  if (phase_ != Phase::stopping) return;
  signal_all(SIGKILL);
  enter(Phase::draining);
  effects_.drain();
}

void RoundLifecycle::drained() {
  if (phase_ == Phase::draining) enter(Phase::done);
}

}  // namespace muster
