#pragma once

#include <mutex>
#include <set>

#include "base/secrets.hpp"
#include "report/metrics.hpp"
#include "report/timeline.hpp"
#include "topology/job_event.hpp"

namespace muster {

/// The job's state as the leader knows it, in Prometheus's text format. Any thread may use it.
class Scoreboard : public std::enable_shared_from_this<Scoreboard> {
 public:
  /// `clock` gives the seconds since the job began.
  Scoreboard(Redactor redact, std::function<double()> clock) : redact_(std::move(redact)), clock_(std::move(clock)) {}

  void record(const JobEvent& event);
  void record(std::span<const Metric> metrics);
  /// One that records.
  std::unique_ptr<MetricSink> metric_sink();

  [[nodiscard]] std::string text() const;

 private:
  struct Node {
    std::string host;
    std::vector<WorkerSnapshot> workers;
  };

  void end_round(const JobEvent& event);
  [[nodiscard]] std::string workers_text() const;

  Redactor redact_;
  std::function<double()> clock_;
  mutable std::mutex mutex_;  // Guards everything below.
  Timeline timeline_;
  std::string phase_ = "gathering";
  Round round_;
  std::set<std::string> unfit_;            // A replica of each such node.
  std::map<std::string, Node> nodes_;      // By replica.
  std::map<std::string, Metric> metrics_;  // The latest of each name.
};

}  // namespace muster
