#pragma once

#include "base/log.hpp"
#include "io/event_loop.hpp"
#include "report/sink_feeder.hpp"

namespace muster {

/// Carries the lines of the first worker's metrics file, and those that are appended for other workers, to the
/// platform's sinks. Each sink reads the files on a thread of its own, so they are the queue: a slow sink costs no
/// memory and holds nobody up.
class MetricsRelay {
 public:
  MetricsRelay(EventLoop& loop, const Log& log, const fs::path& file, const fs::path& scratch, const Topology& topology,
               const Environment& env, const fs::path& events_folder, SinkMaker make_sinks);
  MetricsRelay(const MetricsRelay&) = delete;
  MetricsRelay& operator=(const MetricsRelay&) = delete;
  ~MetricsRelay() = default;

  /// `name` is how messages call it.
  void add_sink(const std::string& name, std::unique_ptr<MetricSink> sink) { unstarted_[name] = std::move(sink); }

  /// Takes up the file that is at the path now. That also happens several times a second.
  void look_at_file();

  /// Lines of other workers than the first. Each must have its step.
  void append(const std::string& lines);
  /// All that has been written so far goes to the sinks before anything that follows.
  void mark_round();
  /// Gives each text once, also if a sink's thread has the same to say.
  void warn(const std::string& text) { state_->warn(text); }

  /// Calls back when all has been delivered, or with a warning when the sinks have stalled or it is `deadline`.
  void finish(Clock::time_point deadline, Callback done);
  /// Brings that deadline forward, if there is one yet.
  void hurry(Clock::time_point deadline);

 private:
  void report_warnings();

  EventLoop& loop_;
  const Log& log_;
  fs::path others_file_;
  std::string unmounted_events_folder_;
  std::shared_ptr<RelayState> state_;
  NamedSinks unstarted_;
  Subscription poll_;
  Subscription notice_;
};

}  // namespace muster
