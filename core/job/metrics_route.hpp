#pragma once

#include "job/job.hpp"
#include "report/metrics_forwarder.hpp"
#include "report/metrics_merger.hpp"
#include "report/metrics_relay.hpp"

namespace muster {

/// A replica's part of the way from the workers' metrics files to the sinks.
///
///   the leader's first worker ------------------------------------------------> MetricsRelay --> sinks
///   every other process --> its replica's MetricsForwarder --> MetricsMerger --> MetricsRelay
///
/// Only the leader has the merger and the relay.
class MetricsRoute {
 public:
  /// Returns false if there is no leader to tell.
  using TellLeader = std::function<bool(const Message&)>;

  MetricsRoute(const JobSetup& setup, EventLoop& loop, const Log& log, const fs::path& scratch, TellLeader tell_leader);
  MetricsRoute(const MetricsRoute&) = delete;
  MetricsRoute& operator=(const MetricsRoute&) = delete;
  ~MetricsRoute() = default;

  /// Only on the leader.
  void add_sink(const std::string& name, std::unique_ptr<MetricSink> sink) { relay_->add_sink(name, std::move(sink)); }
  void look_at_file();

  void begin_round(const Roster& roster) { forwarder_.begin_round(roster); }
  /// Only on the leader, which may have no workers in it.
  void begin_jobs_round(Round round);
  void received(const message::MetricBatch& batch);
  void received(const message::MetricReceipt& receipt) { forwarder_.received(receipt); }

  /// Sends the leader what a moment allows, for when workers may still be writing.
  void send_now();
  /// Sends it all that the workers have written, and calls back, often at once. A later call replaces the callback.
  void send_all(Callback done);

  /// The leader's finish() waits for the last metrics of each replica that is awaited, by name.
  void await(const std::string& replica) { awaited_.insert(replica); }
  void give_up_on(const std::string& replica) { awaited_.erase(replica); }
  /// The job is being stopped, and has one grace period from now.
  void hurry(Duration grace);
  void finish(Callback done);

 private:
  bool send(const message::MetricBatch& batch);
  void warn(const std::string& text);
  void wait_for_others(Callback done);
  void finish_sinks(Callback done);
  [[nodiscard]] Clock::time_point deadline_within(Duration patience) const;

  const JobSetup& setup_;
  EventLoop& loop_;
  const Log& log_;
  TellLeader tell_leader_;
  MetricsForwarder forwarder_;
  MetricsMerger merger_;
  std::optional<MetricsRelay> relay_;
  std::set<std::string> awaited_;
  std::set<std::string> warnings_given_;
  Clock::time_point last_batch_;
  std::optional<Clock::time_point> end_of_grace_;
  bool are_sinks_closed_ = false;
  Subscription ticker_;
  Subscription wait_;
};

}  // namespace muster
