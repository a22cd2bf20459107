#include "rendezvous/silence_watch.hpp"

namespace muster {
namespace {

// The warning must come well before a collective times out, which takes ten minutes under NCCL. A job that has been
// quiet before gets five times its longest gap.
constexpr Duration shortest_long_silence = 2min;
constexpr int gaps_in_long_silence = 5;
constexpr Duration between_progress_records = 1min;

}  // namespace

bool SilenceWatch::note_progress(Time now, bool is_setting_up) {
  if (last_recorded_) longest_gap_ = std::max(longest_gap_, silence(now));
  last_progress_ = now;
  const bool is_due = !is_setting_up && (!last_recorded_ || now - *last_recorded_ >= between_progress_records);
  if (is_due) last_recorded_ = now;
  return is_due;
}

SilenceWatch::Alarm SilenceWatch::check(Time now) {
  Alarm alarm = Alarm::none;
  if (silence(now) > std::max(shortest_long_silence, gaps_in_long_silence * longest_gap_)) alarm = Alarm::long_silence;
  if (hang_timeout_ > 0s && silence(now) > hang_timeout_) alarm = Alarm::hang;
  if (alarm <= raised_) return Alarm::none;
  raised_ = alarm;
  return alarm;
}

}  // namespace muster
