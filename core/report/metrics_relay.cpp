#include "report/metrics_relay.hpp"

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "io/network.hpp"
#include "report/metric_sinks.hpp"

namespace muster {
namespace {

constexpr Duration poll_interval = 200ms;
constexpr Duration first_retry = 250ms;
constexpr Duration longest_retry = 30s;
constexpr int tries_at_the_end = 4;
constexpr std::size_t most_warnings = 20;

}  // namespace

// The threads are detached and keep this alive, since one may be stuck in a write when we have to exit.
struct MetricsRelay::Shared {
  void warn(const std::string& text) {
    const std::scoped_lock lock(mutex);
    if (told.size() < most_warnings && told.insert(text).second) untold.push_back(text);
  }

  // Returns whether the job is ending, which cuts the pause short.
  bool pause(Duration time) {
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, time, [this] { return ending; });
  }

  bool deliver(const std::string& name, MetricSink& sink, const std::vector<Metric>& metrics) {
    int last_tries = 0;
    for (Duration delay = first_retry;; delay = std::min(2 * delay, longest_retry)) {
      try {
        sink.write(metrics);
        return true;
      } catch (const std::exception& error) {
        warn(cat("metrics are not reaching ", name, " for now: ", error.what()));
      }
      if (!pause(delay)) continue;
      if (++last_tries == tries_at_the_end) return false;
      std::this_thread::sleep_for(first_retry * last_tries);
    }
  }

  void serve(const std::string& name, MetricSink& sink) {
    MetricsReader reader(file, [this](const std::string& text) { warn(text); });
    bool delivered = true;
    for (bool last_round = false; delivered;) {
      const auto metrics = reader.next(last_round);
      delivered = deliver(name, sink, metrics.value_or(std::vector<Metric>{}));
      if (!metrics && last_round) break;
      if (!metrics) last_round = pause(sink.period());
    }
    if (!delivered) warn(cat("the last metrics did not reach ", name));
    const std::scoped_lock lock(mutex);
    busy.erase(name);
  }

  fs::path file;
  std::mutex mutex;
  std::condition_variable changed;
  bool ending = false;
  std::set<std::string> busy;
  std::set<std::string> told;
  Strings untold;
};

MetricsRelay::MetricsRelay(EventLoop& loop, const Log& log, fs::path file, const Topology& topology,
                           const Environment& env, const fs::path& events_folder)
    : loop_(loop), log_(log), shared_(std::make_shared<Shared>()) {
  shared_->file = std::move(file);
  const MetricSinks& sinks = topology.habits.metrics;
  if (!events_folder.empty()) unstarted_["TensorBoard's folder"] = make_tensorboard_sink(events_folder, host_name());
  if (!sinks.hypertune_file.empty())
    unstarted_["the hypertune file"] = make_hypertune_sink(sinks.hypertune_file, topology.trial);
  if (!sinks.mlflow_url.empty())
    unstarted_["MLflow"] =
        make_mlflow_sink(sinks, env, [shared = shared_](const std::string& text) { shared->warn(text); });
  poll_ = loop.every(poll_interval, [this] {
    start_if_written();
    report_warnings();
  });
}

MetricsRelay::~MetricsRelay() = default;

// Most jobs write no metrics, and need no threads.
void MetricsRelay::start_if_written() {
  if (std::error_code absent; unstarted_.empty() || !fs::is_regular_file(shared_->file, absent)) return;
  const std::scoped_lock lock(shared_->mutex);
  for (auto& [name, sink] : std::exchange(unstarted_, {})) {
    shared_->busy.insert(name);
    std::thread([shared = shared_, name = name, sink = std::move(sink)] { shared->serve(name, *sink); }).detach();
  }
}

void MetricsRelay::report_warnings() {
  const std::scoped_lock lock(shared_->mutex);
  for (const std::string& text : std::exchange(shared_->untold, {})) log_.warn(text);
}

void MetricsRelay::finish(Duration patience, Callback done) {
  start_if_written();
  const auto check = [this, done = std::move(done), deadline = Clock::now() + patience] {
    std::unique_lock lock(shared_->mutex);
    shared_->ending = true;
    shared_->changed.notify_all();
    const std::string late = join(shared_->busy, " and ");
    lock.unlock();
    if (!late.empty() && Clock::now() < deadline) return;
    poll_.reset();
    report_warnings();
    if (!late.empty()) log_.warn("the last metrics did not reach " + late);
    done();
  };
  poll_ = loop_.every(2ms, check);
  check();
}

}  // namespace muster
