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
  /// How much each of the files held when a round began.
  struct RoundMark {
    std::int64_t first_workers = 0;
    std::int64_t others = 0;
  };

  /// Once the job has ended, a sink that takes nothing for this long is given up on.
  static constexpr Duration longest_stall = 8s;

  RelayState(fs::path first_workers_file, fs::path others_file)
      : first_workers_files_(std::move(first_workers_file)), others_files_(std::move(others_file)) {}

  MetricsFiles& first_workers_files() { return first_workers_files_; }
  MetricsFiles& others_files() { return others_files_; }
  void mark_round();
  [[nodiscard]] std::optional<RoundMark> round_mark(std::size_t index) const;

  /// The log belongs to the loop's thread, so warnings wait here. Each is given once, and only the first few at all.
  void warn(const std::string& text);
  /// Likewise, but however many there have been.
  void warn_of_loss(const std::string& text);
  Strings take_warnings();

  /// The job has ended, and the sinks have until then at most. A second call can only bring that forward.
  void end(Clock::time_point deadline);
  [[nodiscard]] std::optional<Clock::time_point> deadline() const;
  /// The job's end cuts it short.
  void pause(Duration time);

  /// The search of a backlog for its latest values is waited for even after the deadline, for as long as it advances.
  void note_skimming();
  /// That sink is busy, and has just begun or taken some metrics.
  void note_progress(const std::string& sink);
  void note_done(const std::string& sink);
  [[nodiscard]] std::set<std::string> busy_sinks() const;
  /// After the job's end: when that sink is given up on, unless it takes some metrics before.
  [[nodiscard]] Clock::time_point deadline_of(const std::string& sink) const;
  /// After the job's end: whether no busy sink is worth waiting for.
  [[nodiscard]] bool is_out_of_time() const;

 private:
  MetricsFiles first_workers_files_;
  MetricsFiles others_files_;
  mutable std::mutex mutex_;  // guards everything below
  std::condition_variable ended_;
  std::vector<RoundMark> round_marks_;
  std::optional<Clock::time_point> deadline_;
  Clock::time_point last_skim_;
  std::map<std::string, Clock::time_point> last_progress_;  // Of each busy sink.
  std::set<std::string> warnings_seen_;
  Strings warnings_;
};

/// Follows the metrics files for one sink until the job has ended, and warns of what has not arrived.
void feed_sink(RelayState& state, const std::string& name, MetricSink& sink);

}  // namespace muster
