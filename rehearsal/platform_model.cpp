#include "rehearsal/platform_model.hpp"

#include <csignal>
#include <utility>

namespace muster {
namespace {

constexpr Duration time_to_return = 500ms;
constexpr Duration time_to_notice = 2s;  // A platform is never instant, and replicas may end by themselves meanwhile.

}  // namespace

PlatformModel::PlatformModel(const Cluster& cluster, const std::vector<Fault>& faults, Effects& effects, const Log& log)
    : habits_(cluster.habits), effects_(effects), log_(log) {
  for (const Container& container : cluster.containers) slots_.push_back({slots_.size(), container});
  for (const Fault& fault : faults) schedule(fault);
  for (const Slot& slot : slots_) {
    if (slot.state == Slot::State::down && slot.start_at == never) unstarted_.push_back(slot.id);
  }
  if (unstarted_.empty()) faults_.begin(now_);
}

void PlatformModel::schedule(const Fault& fault) {
  const bool is_late_by_time = fault.kind == Fault::Kind::late && !fault.pattern;
  for (Slot& slot : slots_) {
    if (slot.container.machine != fault.machine) continue;
    if (is_late_by_time) {
      slot.start_at = fault.at;
    } else if (fault.kind == Fault::Kind::absent || fault.kind == Fault::Kind::late) {
      slot.state = Slot::State::absent;
    }
  }
  if (fault.kind != Fault::Kind::absent && !is_late_by_time) faults_.add(fault);
}

void PlatformModel::tick(Time now) {
  now_ = now;
  const auto is_due = [now](Time& deadline) { return now >= deadline && std::exchange(deadline, never) != never; };
  // A platform starts all of a job's containers, however soon the first of them ends.
  if (!unstarted_.empty()) {
    Slot& slot = slots_[unstarted_.front()];
    unstarted_.pop_front();
    start(slot);
    if (unstarted_.empty()) faults_.begin(now);
  }
  for (Slot& slot : slots_) {
    if (is_due(slot.start_at) && phase_ == Phase::running && slot.state == Slot::State::down) start(slot);
    if (is_due(slot.kill_at)) kill(slot);
    if (is_due(slot.noticed_at)) notice_victim(slot);
  }
  while (const std::optional<FaultSchedule::Due> due = faults_.take_due(now)) {
    if (due->is_undoing) {
      undo(due->fault);
    } else {
      inflict(due->fault);
    }
  }
  if (is_due(stop_at_)) stop_all(SIGTERM);
  check_over();
}

Time PlatformModel::next_deadline() const {
  if (!unstarted_.empty()) return now_;
  Time next = std::min(stop_at_, faults_.next_deadline());
  for (const Slot& slot : slots_) next = std::min({next, slot.start_at, slot.kill_at, slot.noticed_at});
  return next;
}

void PlatformModel::saw_output(std::string_view lines, Time now) {
  if (phase_ == Phase::running) faults_.saw_output(lines, now);
}

void PlatformModel::job_goes_on_without(JobEvent::Kind kind, const std::string& replica) {
  does_without_nodes_ = true;
  for (Slot& slot : slots_) {
    if (kind == JobEvent::Kind::departure && slot.container.replica.name() == replica) slot.had_finished = true;
  }
}

void PlatformModel::inflict(const Fault& fault) {
  if (fault.kind == Fault::Kind::partition) {
    log_.info(cat("fault: cutting off node ", fault.machine));
    effects_.cut_off(fault.machine);
  } else if (fault.kind == Fault::Kind::late_dns) {
    log_.info(cat("fault: publishing the name of node ", fault.machine));
    effects_.publish_name(fault.machine);
  }
  for (Slot& slot : slots_) {
    if (slot.container.machine == fault.machine) inflict_on(slot, fault);
  }
  if (fault.kind == Fault::Kind::partition || fault.kind == Fault::Kind::freeze) faults_.undo_later(fault, now_);
}

void PlatformModel::inflict_on(Slot& slot, const Fault& fault) {
  const std::string& name = slot.container.name;
  if (fault.kind == Fault::Kind::late && slot.state == Slot::State::absent) start(slot);
  if (!slot.is_up()) return;
  if (fault.kind == Fault::Kind::freeze) {
    log_.info("fault: freezing " + name);
    slot.state = Slot::State::frozen;
    slot.will_thaw = fault.back.has_value();
    effects_.signal_all_processes(slot.id, SIGSTOP);
  } else if (fault.kind == Fault::Kind::kill || fault.kind == Fault::Kind::gone) {
    log_.info("fault: killing " + name);
    slot.hit = fault;
    kill(slot);
  } else if (fault.kind == Fault::Kind::preempt) {
    log_.info("fault: preempting " + name);
    slot.hit = fault;
    terminate(slot, SIGTERM);
  }
}

void PlatformModel::undo(const Fault& fault) {
  if (fault.kind == Fault::Kind::partition) {
    log_.info(cat("fault: connecting node ", fault.machine, " again"));
    effects_.reconnect(fault.machine);
    return;
  }
  for (Slot& slot : slots_) {
    if (slot.container.machine != fault.machine || slot.state != Slot::State::frozen) continue;
    log_.info("fault: thawing " + slot.container.name);
    slot.state = Slot::State::active;
    effects_.signal_all_processes(slot.id, SIGCONT);
  }
}

void PlatformModel::start(Slot& slot) {
  effects_.start(slot.id);
  slot.state = Slot::State::active;
  slot.hit.reset();
  slot.had_finished = false;
}

void PlatformModel::terminate(Slot& slot, int signal) {
  if (slot.state == Slot::State::frozen) {
    kill(slot);
    return;
  }
  log_.debug("emulator: sending ", signal_name(signal), " to ", slot.container.name);
  effects_.signal(slot.id, signal);
  slot.kill_at = now_ + std::chrono::seconds(habits_.grace_seconds);
}

void PlatformModel::kill(const Slot& slot) {
  if (slot.state == Slot::State::frozen) effects_.signal_all_processes(slot.id, SIGKILL);
  effects_.signal(slot.id, SIGKILL);
}

void PlatformModel::exited(ContainerId container, Exit exit, Time now) {
  now_ = now;
  Slot& slot = slots_.at(container);
  log_.debug("emulator: ", slot.container.name, ' ', exit.text());
  slot.has_died_frozen = slot.state == Slot::State::frozen;
  slot.state = Slot::State::down;
  slot.kill_at = never;
  if (slot.hit && phase_ == Phase::running && bring_back(slot)) return;
  if (exit.status() != 0 && !slot.has_died_frozen) judge_exit(slot, exit);
  // A node that a job has done without need not be waited for.
  const bool ends_with_leader = habits_.ends_with_leader || does_without_nodes_;
  if (slot.container.replica.is_leader() && !slot.is_gone() && ends_with_leader) end_job();
  check_over();
}

// Returns whether it will be started again.
bool PlatformModel::bring_back(Slot& slot) {
  const std::optional<Duration> back = slot.hit->back;
  if (!back && (!habits_.replicas_return || slot.is_gone())) return false;
  log_.info(cat("starting ", slot.container.name, " again",
                back ? " in " + duration_text(*back) : ", as the platform would"));
  slot.start_at = now_ + back.value_or(time_to_return);
  slot.has_died_frozen = false;
  return true;
}

void PlatformModel::judge_exit(Slot& slot, Exit exit) {
  const Replica replica = slot.container.replica;
  const bool decides = replica.is_trainer() || (replica.role == Role::ps && phase_ == Phase::running);
  const bool is_stopping = phase_ >= Phase::stopping;
  // Once the platform has stopped a job that succeeded, what its leftovers exit with no longer matters.
  if (!decides || (is_stopping && !has_failed())) return;
  if (slot.hit) {
    slot.status_as_victim = exit.status();
    if (!slot.is_gone()) slot.noticed_at = now_ + time_to_notice;
    return;
  }
  const bool was_stopped_by_platform = is_stopping && exit.status() == exit_status::after_signal(SIGTERM);
  if (!status_ && !was_stopped_by_platform) status_ = exit.status();
  end_job();
}

void PlatformModel::notice_victim(const Slot& slot) {
  if (slot.had_finished || phase_ >= Phase::stopping) return;
  count_victim(slot);
  end_job();
  stop_all(SIGTERM);
}

void PlatformModel::count_victim(const Slot& slot) {
  if (!slot.status_as_victim || slot.had_finished || status_of_faults_) return;
  const bool was_not_needed = slot.is_gone() && does_without_nodes_ && !slot.container.replica.is_leader();
  if (!was_not_needed) status_of_faults_ = slot.status_as_victim;
}

void PlatformModel::check_over() {
  if (!unstarted_.empty()) return;
  const auto may_still_train = [](const Slot& slot) {
    const bool will_thaw = slot.state == Slot::State::frozen && slot.will_thaw;
    const bool may_work = slot.state == Slot::State::active || will_thaw || slot.start_at != never;
    return slot.container.replica.is_trainer() && may_work;
  };
  const auto was_missed = [this](const Slot& slot) {
    const Replica replica = slot.container.replica;
    const bool is_needed = does_without_nodes_ ? replica.is_leader() : replica.is_trainer();
    return is_needed && (slot.state != Slot::State::down || slot.has_died_frozen);
  };
  if (phase_ == Phase::running && std::ranges::none_of(slots_, may_still_train)) {
    for (const Slot& slot : slots_) count_victim(slot);
    if (!has_failed() && std::ranges::any_of(slots_, was_missed)) status_of_faults_ = exit_status::unavailable;
    end_job();
  }
  if (phase_ == Phase::running || std::ranges::count(slots_, Slot::State::active, &Slot::state) > 0) return;
  for (const Slot& slot : slots_) count_victim(slot);
  phase_ = Phase::finished;
}

void PlatformModel::end_job() {
  if (phase_ != Phase::running) return;
  log_.debug("emulator: the job is over by the platform's rule");
  phase_ = Phase::over;
  faults_.cancel();
  stop_at_ = now_ + time_to_notice;
}

void PlatformModel::stop_all(int signal) {
  phase_ = std::max(phase_, Phase::stopping);
  stop_at_ = never;
  unstarted_.clear();
  for (Slot& slot : slots_) {
    if (slot.is_up()) terminate(slot, signal);
  }
}

void PlatformModel::signalled(int signal, Time now) {
  now_ = now;
  if (phase_ == Phase::running) status_ = exit_status::after_signal(signal);
  end_job();
  stop_all(signal);
  check_over();
}

void PlatformModel::break_down(int status, Time now) {
  now_ = now;
  status_ = status_.value_or(status);
  unstarted_.clear();
  end_job();
  check_over();
}

}  // namespace muster
