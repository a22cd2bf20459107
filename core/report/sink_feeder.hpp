#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "report/metrics.hpp"

namespace muster {

/// What the event loop and the sinks' threads share. The threads are detached, since one may be stuck in a write when
/// the process has to exit, so they own this together.
class RelayState {
 public:
  explicit RelayState(fs::path file) : files_(std::move(file)) {}

  MetricsFiles& files() { return files_; }

  /// The log belongs to the loop's thread, so warnings wait here. Each is given once, and only the first few at all.
  void warn(const std::string& text);
  /// Likewise, but however many there have been.
  void warn_of_loss(const std::string& text);
  Strings take_warnings();

  /// The job has ended, and the sinks have until then.
  void end(Clock::time_point deadline);
  [[nodiscard]] std::optional<Clock::time_point> deadline() const;
  /// The job's end cuts it short.
  void pause(Duration time);

  /// The search of a backlog for its latest values is waited for even after the deadline, for as long as it advances.
  void note_skimming();
  [[nodiscard]] bool is_out_of_time() const;

  void set_busy(const std::string& sink, bool is_busy);
  [[nodiscard]] std::set<std::string> busy_sinks() const;

 private:
  MetricsFiles files_;
  mutable std::mutex mutex_;  // guards everything below
  std::condition_variable ended_;
  std::optional<Clock::time_point> deadline_;
  Clock::time_point last_skim_;
  std::set<std::string> busy_sinks_;
  std::set<std::string> warnings_seen_;
  Strings warnings_;
};

/// Follows the metrics file for one sink until the job has ended, and warns of what has not arrived.
void feed_sink(RelayState& state, const std::string& name, MetricSink& sink);

}  // namespace muster
