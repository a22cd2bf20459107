#include "rendezvous/silence_watch.hpp"

#include <utility>

#include "blame/verdicts.hpp"
#include "blame/wording.hpp"

namespace muster {
namespace {

// The warning must come well before a collective times out, which takes ten minutes under NCCL. A job that has been
// quiet before gets five times its longest gap.
constexpr Duration shortest_long_silence = 2min;
constexpr int gaps_in_long_silence = 5;
constexpr Duration between_progress_records = 1min;

constexpr Duration between_deadlock_looks = 30s;
constexpr Duration life_of_deadlock = 2min;
constexpr Duration longest_idleness = 30min;

}  // namespace

void SilenceWatch::tick(Time now, bool is_paused) {
  if (!is_paused) clock_ += now - now_;
  now_ = now;
}

bool SilenceWatch::note_progress(const message::Active& sign) {
  if (last_recorded_) longest_gap_ = std::max(longest_gap_, silence());
  last_progress_ = clock_;
  if (sign.has_collective) {
    last_collective_ = clock_;
    deadlock_.reset();
  }
  const bool is_due = !sign.is_setting_up && (!last_recorded_ || clock_ - *last_recorded_ >= between_progress_records);
  if (is_due) last_recorded_ = clock_;
  return is_due;
}

bool SilenceWatch::is_warning_due() const {
  return !has_warned_ && silence() > std::max(shortest_long_silence, gaps_in_long_silence * longest_gap_);
}

// A thread may go on printing while the ranks are deadlocked.
Duration SilenceWatch::time_without_collectives() const { return clock_ - last_collective_.value_or(last_progress_); }

bool SilenceWatch::begin_look() {
  if (is_looking_ || clock_ < next_look_) return false;
  const bool may_be_deadlocked = policy_.ends_deadlocks && time_without_collectives() >= between_deadlock_looks &&
                                 clock_ >= last_look_ + between_deadlock_looks;
  is_looking_ = has_timed_out() || is_warning_due() || may_be_deadlocked;
  if (is_looking_) last_look_ = clock_;
  return is_looking_;
}

SilenceWatch::Ruling SilenceWatch::rule_on(const JobSnapshot& job) {
  is_looking_ = false;
  // A node that does not answer is frozen or cut off. It is lost at --peer-timeout, and a spare may then take its
  // place.
  if (std::ranges::count(job.workers, WorkerSnapshot::State::unreachable, &WorkerSnapshot::state) > 0) {
    next_look_ = clock_ + policy_.heartbeat();
    return {};
  }
  if (has_timed_out()) {
    const char* sign = policy_.has_progress_pattern ? "progress" : "new output, metrics or collectives";
    const Duration timeout = policy_.hang_timeout;
    return {hang_outcome(job, timeout,
                         cat("no worker showed ", sign, " for ", duration_text(timeout), " (--hang-timeout)"))};
  }
  if (policy_.ends_deadlocks) {
    if (std::optional<Outcome> hang = judge_standstill(job)) return {std::move(hang)};
  }
  if (!is_warning_due()) return {};
  has_warned_ = true;
  return {.warning = silence_warning(job, silence())};
}

std::optional<Outcome> SilenceWatch::judge_standstill(const JobSnapshot& job) {
  const Duration quiet = time_without_collectives();
  const Standstill standstill = find_standstill(job, between_deadlock_looks / 2);
  if (standstill.is_certain && !deadlock_) deadlocked_since_ = last_look_ - between_deadlock_looks;
  deadlock_.reset();
  if (standstill.is_certain) {
    const Duration length = clock_ - deadlocked_since_;
    deadlock_ = hang_outcome(job, quiet, cat("the ranks have been deadlocked for ", rough_duration(length)));
    return length >= life_of_deadlock ? deadlock_ : std::nullopt;
  }
  const Duration idleness = std::min(standstill.idle_for, quiet);
  note_timeout(standstill.timeout);
  if (idleness < std::max(longest_idleness, longest_timeout_)) return std::nullopt;
  return hang_outcome(job, quiet,
                      cat("ranks wait, and what they wait for has done nothing for ", rough_duration(idleness)));
}

}  // namespace muster
