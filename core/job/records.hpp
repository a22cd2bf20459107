#pragma once

#include <list>

#include "job/job.hpp"
#include "report/failure_report.hpp"
#include "report/journal.hpp"
#include "report/metrics_relay.hpp"

namespace muster {

/// In the scratch folder. On the leader, this is the file whose metrics are passed on.
constexpr const char* first_metrics_file = "metrics.jsonl";

/// All that a replica stores or sends outside itself: the journal, the ranks' logs, metrics and the failure report.
/// Folders and servers may stall, so other threads do the work, and what they cannot do in time is warned of.
class Records {
 public:
  Records(const JobSetup& setup, EventLoop& loop, const Log& log, const fs::path& scratch);
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;
  ~Records() = default;

  void record(const JobEvent& event) const;
  /// Null unless there is a log folder that this replica appends to.
  [[nodiscard]] FileAppender::Append appender() const;
  /// Call it before workers start, and when the scratch folder may have been made again.
  void look_at_metrics_file();

  /// Stores the outcome too.
  void finish(const Outcome& outcome, Callback done);

 private:
  /// What to warn of, given the result of a task, or nothing if that has not come in time.
  using Warnings = std::function<Strings(const std::optional<Strings>&)>;

  struct Awaited {
    BackgroundTask task;
    Warnings warnings;
    Clock::time_point deadline;
  };

  void check_folders();
  void await(const BackgroundTask& task, Warnings warnings);
  void collect_tasks();

  const JobSetup& setup_;
  EventLoop& loop_;
  const Log& log_;
  std::optional<FileAppender> log_files_;
  std::optional<Journal> journal_;       // on the leader
  std::optional<MetricsRelay> metrics_;  // on the leader
  std::list<Awaited> tasks_;
  Callback collected_;
  Subscription poll_;
};

}  // namespace muster
