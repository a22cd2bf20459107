#include "stop/stop_sequence.hpp"

#include <utility>

namespace muster {
namespace {

// A wrapper mostly ends with its program.
constexpr Duration time_for_spared = 300ms;
// Python's resource tracker ignores SIGTERM, and needs a moment to remove shared memory.
constexpr Duration time_for_helpers = 1s;
constexpr Duration wait_worth_telling = 1s;

// How long a leftover may do nothing before it is signalled, where the stage has not succeeded.
constexpr Duration pause_of_a_program = 500ms;
constexpr Duration pause_of_a_filter = 1s;
constexpr Duration pause_of_a_newcomer = 10s;

constexpr Patience while_active(Duration pause, Duration limit) {
  return {.least = std::min(pause, limit), .pause = pause, .for_trickle = limit, .for_flow = limit};
}

}  // namespace

StopSequence::StopSequence(Effects& effects, const std::vector<Part>& parts, Duration grace, Patience patience)
    : effects_(effects), grace_(grace), patience_(patience) {
  for (const Part part : parts) commands_.push_back({.part = part});
}

void StopSequence::stop(StopReason reason, int signal, Clock::time_point now) {
  if (reason_ && !overrules(reason, *reason_)) return;
  reason_ = reason;
  signal_ = signal;
  if (reason == StopReason::stale) {
    kill();
    return;
  }
  if (reason != StopReason::finished) {
    kill_at_ = kill_at_.value_or(now + time_to_save_);
    for (Clearance& clearance : clearances_) clearance.wait.reset();
    if (step_ == Step::finishing) signal_workers(now);
  }
  tick(now);
}

void StopSequence::tick(Clock::time_point now) {
  if (step_ == Step::finishing) await_finish(now);
  if (step_ == Step::saving) await_saves(now);
  if (step_ == Step::clearing) clear(now);
  if (step_ != Step::over && kill_at_ && now >= *kill_at_) {
    effects_.cut_off();
    kill();
  }
}

void StopSequence::kill() {
  if (std::exchange(step_, Step::over) != Step::over) effects_.kill();
}

// Filters and helpers are left for later, since they end by themselves only when all else has.
void StopSequence::await_finish(Clock::time_point now) {
  if (!finish_) finish_.emplace(patience_, now);
  if (effects_.remains().kind == LeftoverKind::program && keep_waiting(*finish_, now)) return;
  signal_workers(now);
}

void StopSequence::signal_workers(Clock::time_point now) {
  step_ = Step::saving;
  start_own_grace(now);
  effects_.prepare_signals();
  for (CommandId id = 0; id < commands_.size(); ++id) {
    if (commands_[id].part == Part::service) continue;
    effects_.signal_program(id, signal_);
    commands_[id].is_saving = true;
  }
}

void StopSequence::await_saves(Clock::time_point now) {
  for (CommandId id = 0; id < commands_.size(); ++id) tend_worker(id, now);
  // A driver may need its cluster in order to save.
  if (std::ranges::any_of(commands_, &Command::is_saving)) return;
  if (!std::exchange(are_services_signalled_, true)) {
    for (CommandId id = 0; id < commands_.size(); ++id) {
      if (commands_[id].part == Part::service) effects_.signal_service(id);
    }
  }
  for (CommandId id = 0; id < commands_.size(); ++id) {
    if (effects_.is_alive(id)) return;
  }
  step_ = Step::clearing;
  if (reason_ == StopReason::finished) kill_at_.reset();
}

// Nothing of a worker is touched while its program saves.
void StopSequence::tend_worker(CommandId id, Clock::time_point now) {
  Command& command = commands_[id];
  if (command.is_saving && !effects_.is_program_alive(id)) {
    command.is_saving = false;
    effects_.signal_held(id);
    command.signal_spared_at = now + time_for_spared;
  }
  if (command.signal_spared_at && now >= *command.signal_spared_at) {
    command.signal_spared_at.reset();
    effects_.signal_spared(id);
  }
}

void StopSequence::clear(Clock::time_point now) {
  const Remains remains = effects_.remains();
  if (!remains.kind) {
    kill();
    return;
  }
  // A helper may hold a filter's input open.
  if (remains.kind != LeftoverKind::program) signal_leftovers_once(LeftoverKind::helper);
  Clearance& clearance = clearance_of(*remains.kind);
  if (!clearance.wait) clearance.wait.emplace(patience_for(remains), now);
  // After a success, a grace period runs only while its kind is the first that is left.
  if (reason_ == StopReason::finished && !clearance.is_signalled) kill_at_.reset();
  if (clearance.is_signalled && !kill_at_) start_own_grace(now);
  if (remains.kind == LeftoverKind::helper) {
    if (clearance.wait->is_over(now)) kill();
  } else if (!clearance.is_signalled && !keep_waiting(*clearance.wait, now)) {
    signal_leftovers_once(*remains.kind);
    start_own_grace(now);
  }
}

Patience StopSequence::patience_for(const Remains& remains) const {
  if (remains.kind == LeftoverKind::helper) return {.least = time_for_helpers};
  // Another rank's failure is no reason to give up on the upload of one that has succeeded.
  if (reason_ == StopReason::failure && remains.has_finished_workers) return {.least = grace_};
  if (remains.kind == LeftoverKind::filter)
    return reason_ == StopReason::finished ? patience_ : while_active(pause_of_a_filter, grace_);
  if (remains.has_newcomers) return while_active(pause_of_a_newcomer, time_to_save_);
  // After a success, programs have had their time while finishing.
  if (reason_ == StopReason::finished) return {};
  // It may be a trainer whose wrapper has died, so half of the grace period is kept for it to save in.
  return while_active(pause_of_a_program, grace_ / 2);
}

bool StopSequence::keep_waiting(Wait& wait, Clock::time_point now) {
  wait.note(effects_.activity(), now);
  if (wait.is_over(now)) return false;
  if (now - wait.start() >= wait_worth_telling && !std::exchange(has_told_of_wait_, true)) effects_.tell_of_wait();
  return true;
}

void StopSequence::signal_leftovers_once(LeftoverKind kind) {
  if (!std::exchange(clearance_of(kind).is_signalled, true)) effects_.signal_leftovers(kind);
}

void StopSequence::start_own_grace(Clock::time_point now) {
  if (reason_ == StopReason::finished) kill_at_ = now + grace_;
}

}  // namespace muster
