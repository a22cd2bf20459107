#pragma once

#include "base/log.hpp"
#include "io/event_loop.hpp"
#include "report/sink_feeder.hpp"

namespace muster {

/// Carries the lines of a metrics file to the platform's sinks. Each sink reads the file on a thread of its own, so
/// the file is the queue: a slow sink costs no memory and holds nobody up.
class MetricsRelay {
 public:
  MetricsRelay(EventLoop& loop, const Log& log, fs::path file, const Topology& topology, const Environment& env,
               const fs::path& events_folder);
  MetricsRelay(const MetricsRelay&) = delete;
  MetricsRelay& operator=(const MetricsRelay&) = delete;
  ~MetricsRelay() = default;

  /// `name` is how messages call it.
  void add_sink(const std::string& name, std::unique_ptr<MetricSink> sink) { unstarted_[name] = std::move(sink); }

  /// Takes up the file that is at the path now. That also happens several times a second.
  void look_at_file();

  /// Calls back when all has been delivered, or after `patience` with a warning.
  void finish(Duration patience, Callback done);

 private:
  void report_warnings();

  EventLoop& loop_;
  const Log& log_;
  std::shared_ptr<RelayState> state_;
  std::map<std::string, std::unique_ptr<MetricSink>> unstarted_;  // by their names in messages
  Subscription poll_;
};

}  // namespace muster
