#pragma once

#include "blame/standstill.hpp"
#include "rendezvous/messages.hpp"

namespace muster {

/// Decides when a quiet round is looked at, and what follows from the look. It does no I/O.
///
///   --hang-timeout TIME   no progress for that long ends it
///   auto                  a certain deadlock ends it after two minutes, and an awaited rank that does nothing at all
///                         after thirty. Silence alone never does
///   in any case           a long silence is warned of, once
class SilenceWatch {
 public:
  struct Ruling {
    std::optional<Outcome> hang;
    std::string warning;
  };

  SilenceWatch(const Policy& policy, Time now) : policy_(policy), now_(now) {}

  /// Its own clock stands still while `is_paused`, since progress could not be heard of.
  void tick(Time now, bool is_paused);
  /// Returns whether the journal is due a line about it.
  bool note_progress(const message::Active& sign);

  /// The program lets a collective take that long.
  void note_timeout(Duration timeout) { longest_timeout_ = std::max(longest_timeout_, timeout); }

  /// Whether to look at the workers now. The next is not due before rule_on() has had this one.
  bool begin_look();
  Ruling rule_on(const JobSnapshot& job);

  /// What is printed during a deadlock is no progress.
  [[nodiscard]] Duration silence() const { return deadlock_ ? time_without_collectives() : clock_ - last_progress_; }
  /// What the last look has found, if that is a certain deadlock and nothing has moved since.
  [[nodiscard]] const std::optional<Outcome>& deadlock() const { return deadlock_; }

 private:
  [[nodiscard]] bool has_timed_out() const { return policy_.hang_timeout > 0s && silence() > policy_.hang_timeout; }
  [[nodiscard]] bool is_warning_due() const;
  [[nodiscard]] Duration time_without_collectives() const;
  std::optional<Outcome> judge_standstill(const JobSnapshot& job);

  const Policy& policy_;
  Time now_;
  Duration clock_{};  // Since the round began. The times below are on it.
  Duration last_progress_{};
  std::optional<Duration> last_collective_;
  std::optional<Duration> last_recorded_;
  Duration last_look_{};
  Duration next_look_{};
  Duration longest_gap_{};
  Duration longest_timeout_{};
  Duration deadlocked_since_{};
  std::optional<Outcome> deadlock_;
  bool is_looking_ = false;
  bool has_warned_ = false;
};

}  // namespace muster
