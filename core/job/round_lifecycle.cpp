#include "job/round_lifecycle.hpp"

#include <array>

namespace muster {

void RoundLifecycle::enter(Phase phase) {
  constexpr std::array names = {"hosting MPI", "starting services", "running", "stopping"};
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
  if (phase_ == Phase::hosting_mpi && !is_decided()) start_services();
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
  const std::optional<Outcome> problem = effects_.start(process);
  if (problem) failed(*problem);
  return !problem;
}

void RoundLifecycle::exited(ProcessId process, Exit exit) {
  if (!is_judging_) return;
  const Launch::Kind kind = processes_.at(process).kind;
  if (exit.status() != 0 || kind == Launch::Kind::service) {
    failed(effects_.explain_exit(process, exit));
    return;
  }
  if (kind == Launch::Kind::probe) probe_passed();
  if (kind != Launch::Kind::worker) return;
  processes_[process].has_succeeded = true;
  --unfinished_workers_;
  if (unfinished_workers_ > 0 || has_reported_) return;
  has_reported_ = true;
  effects_.report(Outcome{});
}

// Every failure is reported, also after another or after the success. A later one may be the cause of an earlier one,
// and a service may die while other replicas still need it.
void RoundLifecycle::failed(const Outcome& outcome) {
  if (!is_judging_) return;
  has_reported_ = true;
  effects_.report(outcome);
}

void RoundLifecycle::stop() {
  if (phase_ == Phase::stopping) return;
  enter(Phase::stopping);
  effects_.cancel_probe();
}

}  // namespace muster
