// A sink's thread reads the new lines, writes them to the sink, and pauses when it has caught up. If MLflow is down for
// a minute, its thread tries again after 0.25 s, 0.5 s, 1 s and so on, while later lines wait in the file.
//
// Once the job has ended, the sink is waited for while it takes metrics, but the rest may be more than it can take by
// the deadline. A tuning service needs each metric's latest value far more than the earlier ones, so shortly before the
// deadline the thread skips ahead to those.
#include "report/sink_feeder.hpp"

#include <ranges>
#include <thread>
#include <utility>

namespace muster {
namespace {

constexpr Duration first_retry = 250ms;
constexpr Duration longest_retry = 30s;
constexpr Duration longest_retry_at_the_end = 1s;
constexpr Duration longest_retry_after = 5min;
constexpr int tries_of_a_file_at_the_end = 3;
constexpr std::size_t most_warnings = 20;

// In their order.
Metrics latest_of_each(const Metrics& metrics) {
  std::set<std::string_view> names;
  Metrics latest;
  for (const Metric& metric : metrics | std::views::reverse) {
    if (names.insert(metric.name).second) latest.push_back(metric);
  }
  std::ranges::reverse(latest);
  return latest;
}

// Reads the first worker's file and the other workers' as one. A metric may pass from one to the other between rounds,
// and its latest value must come last, so both are read up to a round's beginning before either is read beyond it.
class JobMetricsReader {
 public:
  explicit JobMetricsReader(RelayState& state)
      : state_(state),
        first_workers_(state.first_workers_files(), [&state](const std::string& text) { state.warn(text); }),
        others_(state.others_files(), [&state](const std::string& text) { state.warn(text); }) {}

  std::optional<Metrics> next(MetricsReader::Mode mode, bool to_the_end) {
    for (; const std::optional<RelayState::RoundMark> mark = state_.round_mark(rounds_read_); ++rounds_read_) {
      if (std::optional<Metrics> metrics = read_both(mode, false, *mark)) return metrics;
    }
    return read_both(mode, to_the_end, {INT64_MAX, INT64_MAX});
  }

  [[nodiscard]] std::int64_t unread_bytes() const { return first_workers_.unread_bytes() + others_.unread_bytes(); }
  [[nodiscard]] bool has_skipped() const { return first_workers_.has_skipped() || others_.has_skipped(); }

 private:
  // Within a round, the first worker can take a metric over from another, but not the other way round.
  std::optional<Metrics> read_both(MetricsReader::Mode mode, bool to_the_end, RelayState::RoundMark limits) {
    std::optional<Metrics> metrics = others_.next(mode, to_the_end, limits.others);
    std::optional<Metrics> later = first_workers_.next(mode, to_the_end, limits.first_workers);
    if (!metrics) return later;
    if (later) metrics->insert(metrics->end(), later->begin(), later->end());
    return metrics;
  }

  RelayState& state_;
  MetricsReader first_workers_;
  MetricsReader others_;
  std::size_t rounds_read_ = 0;
};

class SinkFeeder {
 public:
  SinkFeeder(RelayState& state, const std::string& name, MetricSink& sink)
      : state_(state), name_(name), sink_(sink), reader_(state) {}

  // Returns whether the sink has all that it was given.
  bool run() {
    while (true) {
      // This is asked before reading, so that the last reading comes after the worker's last line.
      const bool has_ended = state_.deadline().has_value();
      if (is_short_of_time()) skip_to_latest();
      const bool has_more = !unsent().empty() || read(has_ended);
      try {
        write(has_ended && !has_more);
      } catch (const std::exception& error) {
        state_.warn(cat("metrics are not reaching ", name_, " for now: ", error.what()));
        if (!wait_to_retry(dynamic_cast<const ServerUnavailable*>(&error))) return false;
        continue;
      }
      if (has_more) continue;
      if (has_ended) return true;
      state_.pause(sink_.period());
    }
  }

 private:
  [[nodiscard]] std::span<const Metric> unsent() const { return std::span(metrics_).subspan(sent_); }

  bool read(bool to_the_end) {
    std::optional<Metrics> metrics = reader_.next(sink_.reading(), to_the_end);
    if (!metrics) return false;
    if (sink_.reading() == MetricsReader::Mode::skim) state_.note_skimming();
    state_.note_progress(name_);
    metrics_ = std::move(*metrics);
    sent_ = 0;
    return true;
  }

  // A sink is called even when there is nothing new, so that it can keep its token fresh.
  void write(bool is_last) {
    const std::span<const Metric> batch = unsent().first(std::min(unsent().size(), sink_.largest_write()));
    const auto start = Clock::now();
    sink_.write(batch);
    if (!batch.empty()) slowest_write_ = std::max(slowest_write_ * 3 / 4, Clock::now() - start);
    if (!batch.empty()) state_.note_progress(name_);
    sent_ += batch.size();
    if (is_last) sink_.finish();
    retry_ = first_retry;
  }

  // There must be time left to skim the rest, and to write twice, since the next write may begin at the last moment.
  [[nodiscard]] bool is_short_of_time() const {
    constexpr std::int64_t bytes_skimmed_in_a_millisecond = 100'000;
    const std::optional<Clock::time_point> deadline = state_.deadline();
    if (!deadline || has_skipped_ahead_ || sink_.reading() == MetricsReader::Mode::skim) return false;
    const std::int64_t unread = reader_.unread_bytes();
    if (unread <= 0 && unsent().size() <= sink_.largest_write()) return false;
    const auto needed = 1s + 2 * slowest_write_ + Duration(unread / bytes_skimmed_in_a_millisecond);
    return Clock::now() + needed >= *deadline;
  }

  void skip_to_latest() {
    has_skipped_ahead_ = true;
    Metrics rest(unsent().begin(), unsent().end());
    while (const std::optional<Metrics> more = reader_.next(MetricsReader::Mode::skim, true)) {
      rest.insert(rest.end(), more->begin(), more->end());
      state_.note_skimming();
    }
    const bool fits_one_write = rest.size() <= sink_.largest_write() && !reader_.has_skipped();
    metrics_ = fits_one_write ? rest : latest_of_each(rest);
    sent_ = 0;
    if (metrics_.size() < rest.size() || reader_.has_skipped())
      state_.warn_of_loss(cat("some metrics did not reach ", name_, " in time; of the rest it gets each one's latest"));
  }

  // `server` is null if the trouble is with a file or a setting, which seldom passes. Returns false if it is too late.
  bool wait_to_retry(const ServerUnavailable* server) {
    const Duration asked = server == nullptr ? 0s : std::min(server->retry_after(), longest_retry_after);
    const auto failed_at = Clock::now();
    const Duration delay = std::exchange(retry_, std::min(2 * retry_, longest_retry));
    state_.pause(std::max(asked, delay));
    if (!state_.deadline()) return true;
    ++tries_at_the_end_;
    if (server == nullptr && tries_at_the_end_ > tries_of_a_file_at_the_end) return false;
    const auto next_try = failed_at + std::max(asked, std::min(delay, longest_retry_at_the_end));
    if (next_try >= state_.deadline_of(name_)) return false;
    std::this_thread::sleep_until(next_try);
    return true;
  }

  RelayState& state_;
  const std::string& name_;
  MetricSink& sink_;
  JobMetricsReader reader_;
  Metrics metrics_;
  std::size_t sent_ = 0;
  Duration retry_ = first_retry;
  int tries_at_the_end_ = 0;
  Clock::duration slowest_write_{};  // Of the recent ones.
  bool has_skipped_ahead_ = false;
};

}  // namespace

void RelayState::mark_round() {
  const RoundMark mark = {first_workers_files_.total_size(), others_files_.total_size()};
  const std::scoped_lock lock(mutex_);
  round_marks_.push_back(mark);
}

std::optional<RelayState::RoundMark> RelayState::round_mark(std::size_t index) const {
  const std::scoped_lock lock(mutex_);
  if (index >= round_marks_.size()) return std::nullopt;
  return round_marks_[index];
}

void RelayState::warn(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (warnings_seen_.size() < most_warnings && warnings_seen_.insert(text).second) warnings_.push_back(text);
}

void RelayState::warn_of_loss(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (warnings_seen_.insert(text).second) warnings_.push_back(text);
}

Strings RelayState::take_warnings() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(warnings_, {});
}

void RelayState::end(Clock::time_point deadline) {
  const std::scoped_lock lock(mutex_);
  if (!deadline_) {
    for (auto& [sink, time] : last_progress_) time = Clock::now();
  }
  deadline_ = std::min(deadline, deadline_.value_or(deadline));
  ended_.notify_all();
}

std::optional<Clock::time_point> RelayState::deadline() const {
  const std::scoped_lock lock(mutex_);
  return deadline_;
}

void RelayState::pause(Duration time) {
  std::unique_lock lock(mutex_);
  ended_.wait_for(lock, time, [this] { return deadline_.has_value(); });
}

void RelayState::note_skimming() {
  const std::scoped_lock lock(mutex_);
  last_skim_ = Clock::now();
}

void RelayState::note_progress(const std::string& sink) {
  const std::scoped_lock lock(mutex_);
  last_progress_[sink] = Clock::now();
}

void RelayState::note_done(const std::string& sink) {
  const std::scoped_lock lock(mutex_);
  last_progress_.erase(sink);
}

std::set<std::string> RelayState::busy_sinks() const {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> sinks;
  for (const auto& [sink, time] : last_progress_) sinks.insert(sink);
  return sinks;
}

Clock::time_point RelayState::deadline_of(const std::string& sink) const {
  const std::scoped_lock lock(mutex_);
  return std::min(*deadline_, last_progress_.at(sink) + longest_stall);
}

bool RelayState::is_out_of_time() const {
  constexpr Duration time_after_skimming = 3s;
  const std::scoped_lock lock(mutex_);
  Clock::time_point latest;
  for (const auto& [sink, time] : last_progress_) latest = std::max(latest, time);
  const auto deadline = std::min(*deadline_, latest + longest_stall);
  return Clock::now() >= std::max(deadline, last_skim_ + time_after_skimming);
}

void feed_sink(RelayState& state, const std::string& name, MetricSink& sink) {
  const bool is_delivered = SinkFeeder(state, name, sink).run();
  if (!is_delivered) state.warn_of_loss("the last metrics did not reach " + name);
  state.note_done(name);
}

}  // namespace muster
