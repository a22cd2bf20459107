#include "job/round_runner.hpp"

namespace muster {

RoundRunner::RoundRunner(const RoundContext& context, WorkerGroup::Peers peers, SetupDaemons& daemons,
                         std::shared_ptr<const Roster> roster, Task task)
    : context_(context), peers_(std::move(peers)), roster_(std::move(roster)) {
  const bool is_trainer = context.setup.topology.replica.is_trainer();
  // An evaluator may join only after a short first stage.
  const bool is_setup_due = roster_->opens_attempt || (!is_trainer && !daemons.is_set_up());
  const bool has_setup = context.setup.hello.terms.has_setup && is_setup_due;
  if (has_setup || task == Task::only_set_up) {
    has_work_ahead_ = !is_trainer;
    prepare(Launch::Kind::setup, daemons, task);
  } else {
    start_workers();
  }
}

void RoundRunner::prepare(Launch::Kind kind, SetupDaemons& daemons, Task task) {
  setup_.emplace(context_, roster_, kind, daemons, [this, kind, &daemons, task](const Outcome& outcome) {
    const bool has_check_ahead = kind == Launch::Kind::setup && !context_.setup.options.health_checks.empty();
    if (has_check_ahead && !outcome.failed()) {
      prepare(Launch::Kind::health_check, daemons, task);
    } else {
      set_up(outcome, task);
    }
  });
}

void RoundRunner::set_up(const Outcome& outcome, Task task) {
  has_work_ahead_ = false;
  if (outcome.failed() || task == Task::only_set_up) {
    if (!outcome.failed()) peers_.spawner.prepare_after(*roster_, /*is_member=*/false);
    peers_.result(outcome, {});
  } else if (context_.setup.topology.replica.is_trainer()) {
    // Trainers wait for each other in every attempt, since one that the platform has replaced must set up again.
    peers_.all_gather(message::checks_passed, {}, "", [this](const Strings& /*parts*/) { start_workers(); });
  } else {
    start_workers();
  }
  if (const Callback stop = std::exchange(deferred_stop_, nullptr)) stop();
}

void RoundRunner::start_workers() {
  if (setup_ && setup_->is_stopping()) return;
  setup_.reset();
  workers_.emplace(context_, peers_, roster_);
}

void RoundRunner::stop(const StopOrder& order, Stopped stopped) {
  deferred_stop_ = nullptr;
  if (workers_) {
    workers_->stop(order, std::move(stopped));
  } else if (has_work_ahead_ && order.reason == StopReason::finished) {
    deferred_stop_ = [this, order, stopped] { stop(order, stopped); };
  } else {
    setup_->stop(order, std::move(stopped));
  }
}

void RoundRunner::kill() {
  if (workers_) {
    workers_->kill();
  } else {
    setup_->kill();
  }
}

}  // namespace muster
