// The worker appends to the metrics file, and each sink has a thread that follows that file at its own pace: it reads
// the new lines, writes them to the sink, and pauses when it has caught up. If MLflow is down for a minute, its thread
// tries the same lines again after 0.25 s, 0.5 s, 1 s and so on, while later lines wait in the file and TensorBoard's
// thread carries on. When the job ends, finish() wakes every thread. Each then reads to the end of the file, and gives
// up on a failing sink after a few more tries.
//
// The log belongs to the event loop's thread, so the sinks' threads queue their warnings and the loop prints them.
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

// The threads are detached, since one may be stuck in a write when we have to exit. So they share ownership of this.
struct MetricsRelay::Shared {
  void warn(const std::string& text) {
    const std::scoped_lock lock(mutex);
    if (warnings_seen.size() >= most_warnings || warnings_seen.contains(text)) return;
    warnings_seen.insert(text);
    warnings_to_log.push_back(text);
  }

  // Returns whether the job is ending, which cuts the pause short.
  bool pause(Duration time) {
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, time, [this] { return ending; });
  }

  // Returns false if the job has ended and the sink still does not take the metrics.
  bool deliver(const std::string& name, MetricSink& sink, const std::vector<Metric>& metrics) {
    Duration delay = first_retry;
    int tries_since_the_end = 0;
    while (true) {
      try {
        sink.write(metrics);
        return true;
      } catch (const std::exception& error) {
        warn(cat("metrics are not reaching ", name, " for now: ", error.what()));
      }
      const bool job_is_ending = pause(delay);
      delay = std::min(2 * delay, longest_retry);
      if (!job_is_ending) continue;
      ++tries_since_the_end;
      if (tries_since_the_end == tries_at_the_end) return false;
      std::this_thread::sleep_for(first_retry * tries_since_the_end);
    }
  }

  // Follows the file until the job has ended. Returns whether everything was delivered.
  bool follow_file(const std::string& name, MetricSink& sink) {
    MetricsReader reader(file, [this](const std::string& text) { warn(text); });
    bool job_is_ending = false;
    while (true) {
      const auto metrics = reader.next(job_is_ending);
      // A sink is called even when there is nothing new, so that it can keep its token fresh.
      const bool delivered = deliver(name, sink, metrics.value_or(std::vector<Metric>{}));
      if (!delivered) return false;
      if (metrics) continue;
      if (job_is_ending) return true;
      job_is_ending = pause(sink.period());
    }
  }

  void serve(const std::string& name, MetricSink& sink) {
    const bool delivered = follow_file(name, sink);
    if (!delivered) warn(cat("the last metrics did not reach ", name));
    const std::scoped_lock lock(mutex);
    busy_sinks.erase(name);
  }

  // Tells the threads that the job is ending, and returns the names of the sinks that have not finished.
  std::set<std::string> announce_end() {
    const std::scoped_lock lock(mutex);
    ending = true;
    changed.notify_all();
    return busy_sinks;
  }

  fs::path file;
  std::mutex mutex;  // guards everything below
  std::condition_variable changed;
  bool ending = false;
  std::set<std::string> busy_sinks;
  std::set<std::string> warnings_seen;
  Strings warnings_to_log;
};

MetricsRelay::MetricsRelay(EventLoop& loop, const Log& log, fs::path file, const Topology& topology,
                           const Environment& env, const fs::path& events_folder)
    : loop_(loop), log_(log), shared_(std::make_shared<Shared>()) {
  shared_->file = std::move(file);
  const MetricSinks& sinks = topology.habits.metrics;
  if (!events_folder.empty()) unstarted_["TensorBoard's folder"] = make_tensorboard_sink(events_folder, host_name());
  if (!sinks.hypertune_file.empty())
    unstarted_["the hypertune file"] = make_hypertune_sink(sinks.hypertune_file, topology.trial);
  if (!sinks.mlflow_url.empty()) {
    const Warn warn = [shared = shared_](const std::string& text) { shared->warn(text); };
    unstarted_["MLflow"] = make_mlflow_sink(sinks, env, warn);
  }
  poll_ = loop.every(poll_interval, [this] {
    start_if_written();
    report_warnings();
  });
}

MetricsRelay::~MetricsRelay() = default;

// Most jobs write no metrics, and need no threads.
void MetricsRelay::start_if_written() {
  if (unstarted_.empty()) return;
  std::error_code ignored;
  if (!fs::is_regular_file(shared_->file, ignored)) return;
  const std::scoped_lock lock(shared_->mutex);
  for (auto& [name, sink] : unstarted_) {
    shared_->busy_sinks.insert(name);
    std::thread thread([shared = shared_, name = name, sink = std::move(sink)] { shared->serve(name, *sink); });
    thread.detach();
  }
  unstarted_.clear();
}

void MetricsRelay::report_warnings() {
  const std::scoped_lock lock(shared_->mutex);
  for (const std::string& text : shared_->warnings_to_log) log_.warn(text);
  shared_->warnings_to_log.clear();
}

void MetricsRelay::finish(Duration patience, Callback done) {
  start_if_written();
  const auto deadline = Clock::now() + patience;
  const auto check = [this, done = std::move(done), deadline] {
    const std::string late = join(shared_->announce_end(), " and ");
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
