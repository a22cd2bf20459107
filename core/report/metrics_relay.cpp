#include "report/metrics_relay.hpp"

#include <thread>

#include "io/network.hpp"
#include "report/metric_sinks.hpp"

namespace muster {

MetricsRelay::MetricsRelay(EventLoop& loop, const Log& log, fs::path file, const Topology& topology,
                           const Environment& env, const fs::path& events_folder)
    : loop_(loop), log_(log), state_(std::make_shared<RelayState>(std::move(file))) {
  const MetricSinks& sinks = topology.habits.metrics;
  const Warn warn = [state = state_](const std::string& text) { state->warn(text); };
  if (!events_folder.empty()) unstarted_["TensorBoard's folder"] = make_tensorboard_sink(events_folder, host_name());
  if (!sinks.hypertune_file.empty())
    unstarted_["the hypertune file"] = make_hypertune_sink(sinks.hypertune_file, topology.trial, warn);
  if (!sinks.mlflow_url.empty()) unstarted_["MLflow"] = make_mlflow_sink(sinks, env, warn);
  poll_ = loop.every(200ms, [this] {
    look_at_file();
    report_warnings();
  });
}

void MetricsRelay::look_at_file() {
  try {
    state_->files().refresh();
  } catch (const Error& error) {
    state_->warn_of_loss(cat("metrics are being lost, since MUSTER_METRICS cannot be read: ", error.what()));
  }
  // Most jobs write no metrics, and need no threads.
  if (unstarted_.empty() || state_->files().total_size() == 0) return;
  for (auto& [name, sink] : unstarted_) {
    state_->set_busy(name, true);
    std::thread([state = state_, name = name, sink = std::move(sink)] { feed_sink(*state, name, *sink); }).detach();
  }
  unstarted_.clear();
}

void MetricsRelay::report_warnings() {
  for (const std::string& text : state_->take_warnings()) log_.warn(text);
}

void MetricsRelay::finish(Duration patience, Callback done) {
  look_at_file();
  state_->end(Clock::now() + patience);
  const auto check = [this, done = std::move(done)] {
    const std::string late = join(state_->busy_sinks(), " and ");
    if (!late.empty() && !state_->is_out_of_time()) return;
    poll_.reset();
    report_warnings();
    if (!late.empty()) log_.warn("the last metrics did not reach " + late);
    done();
  };
  poll_ = loop_.every(2ms, check);
  check();
}

}  // namespace muster
