#pragma once

#include <list>

#include "job/metrics_route.hpp"
#include "report/failure_report.hpp"
#include "report/file_appender.hpp"
#include "report/journal.hpp"
#include "report/prometheus_server.hpp"
#include "report/scoreboard.hpp"

namespace muster {

/// All that a replica stores or sends outside itself: the journal, the ranks' logs, metrics and the failure report.
/// Folders and servers may stall, so other threads do the work, and what they cannot do in time is warned of.
class Records {
 public:
  Records(const JobSetup& setup, EventLoop& loop, const Log& log, fs::path scratch,
          MetricsRoute::TellLeader tell_leader);
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;
  ~Records() = default;

  void record(const JobEvent& event);
  /// On the leader: how many the job has begun, in this run and earlier ones. It is 0 until this run begins one.
  [[nodiscard]] int attempts() const { return attempts_; }
  /// Null unless there is a log folder that this replica appends to.
  [[nodiscard]] FileAppender::Append appender() const;
  /// The path of one that lacks some of its rank's output, or "". Ask after finish().
  [[nodiscard]] std::string incomplete_rank_log() const;
  /// Call it before workers start, and when the scratch folder may have been made again.
  void look_at_metrics_file() { metrics_.look_at_file(); }
  MetricsRoute& metrics() { return metrics_; }

  /// Call it before the round's workers start.
  void begin_round(const Roster& roster);
  /// Calls back, often at once, when the leader may be told of the workers' result.
  void before_result(const Outcome& result, Callback done);
  /// Call it when the round's workers have stopped. It calls back, often at once, when the next round may begin.
  void end_round(const Outcome& cause, Callback done);
  /// This replica has been signalled, so finish() has to keep within that grace period.
  void hurry(Duration grace);
  /// Stores a failure's report, or after a success removes it. finish() does that too, but the platform may kill this
  /// replica sooner.
  void store(const Outcome& outcome);

  /// Stores the outcome too. A second call replaces the first one's outcome, and its callback.
  void finish(const Outcome& outcome, Callback done);

 private:
  /// Is given the result of a task, or nothing if that has not come in time.
  using Conclude = std::function<void(const std::optional<Strings>&)>;

  struct Awaited {
    BackgroundTask task;
    Conclude conclude;
    Clock::time_point deadline;
  };

  void open_log_folder();
  void begin_journal();
  void serve_prometheus(const Endpoint& address);
  bool is_for_journal(const JobEvent& event);
  void check_folders();
  void keep_service_logs(const Outcome& cause);
  void copy_to_log_folder(const fs::path& logs, const std::string& name, const std::string& subject);
  void finish_appends();
  void await(const BackgroundTask& task, Conclude conclude, Duration patience);
  void collect_tasks();

  const JobSetup& setup_;
  EventLoop& loop_;
  const Log& log_;
  fs::path scratch_;
  std::shared_ptr<LogFolder> folder_;  // Null if there is none on this machine.
  std::optional<FileAppender> log_files_;
  std::optional<Journal> journal_;                             // on the leader
  std::map<std::string, Clock::time_point> next_usage_lines_;  // By replica.
  std::shared_ptr<Scoreboard> scoreboard_;
  std::optional<PrometheusServer> prometheus_;
  MetricsRoute metrics_;
  Round round_;
  int attempts_ = 0;
  std::set<fs::path> logs_of_successes_;
  std::set<std::string> present_;  // On the leader: the other replicas that have joined, and are not lost.
  std::optional<JobEvent> end_;    // On the leader.
  std::vector<FileTask> stores_;
  std::list<Awaited> tasks_;
  bool is_flushing_ = false;  // The metrics or the appends.
  Callback finished_;
  Subscription poll_;
  Subscription claim_renewal_;
};

}  // namespace muster
