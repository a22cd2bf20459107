#pragma once

#include "rendezvous/messages.hpp"

namespace muster {

/// Decides when a round has shown no progress for so long that it is warned of, or has hung. Each is told once.
class SilenceWatch {
 public:
  enum class Alarm : std::uint8_t { none, long_silence, hang };

  /// A `hang_timeout` of 0 is off.
  SilenceWatch(Duration hang_timeout, Time now) : hang_timeout_(hang_timeout), last_progress_(now) {}

  /// Returns whether the journal is due a line about it.
  bool note_progress(Time now, bool is_setting_up);
  /// The time until now does not count, since progress could not have been heard of.
  void excuse(Time now) { last_progress_ = now; }
  Alarm check(Time now);
  [[nodiscard]] Duration silence(Time now) const { return now - last_progress_; }

 private:
  Duration hang_timeout_;
  Time last_progress_;
  Duration longest_gap_{};
  std::optional<Time> last_recorded_;
  Alarm raised_ = Alarm::none;
};

}  // namespace muster
