#include "report/metrics_relay.hpp"

#include <fstream>

#include "base/thread.hpp"

namespace muster {

MetricsRelay::MetricsRelay(EventLoop& loop, const Log& log, const fs::path& file, const fs::path& scratch,
                           const Topology& topology, const Environment& env, const fs::path& events_folder,
                           SinkMaker make_sinks)
    : loop_(loop),
      log_(log),
      others_file_(scratch / "relayed-metrics.jsonl"),
      state_(std::make_shared<RelayState>(file, others_file_)) {
  const Warn warn = [state = state_](const std::string& text) { state->warn(text); };
  const bool is_mounted = !contains(events_folder.native(), "://");
  if (!is_mounted) unmounted_events_folder_ = events_folder;
  unstarted_ = make_sinks(topology, env, is_mounted ? events_folder : fs::path(), warn);
  poll_ = loop.every(200ms, [this] {
    look_at_file();
    report_warnings();
  });
}

void MetricsRelay::look_at_file() {
  try {
    state_->first_workers_files().refresh();
  } catch (const Error& error) {
    state_->warn_of_loss(cat("metrics are being lost, since MUSTER_METRICS cannot be read: ", error.what()));
  }
  // Most jobs write no metrics, and need no threads.
  if (state_->first_workers_files().total_size() + state_->others_files().total_size() == 0) return;
  if (!unmounted_events_folder_.empty()) {
    state_->warn_of_loss(cat("no event files are written to ", unmounted_events_folder_,
                             ", since it is not mounted here; pass --log-dir with a folder that is"));
  }
  for (auto& [name, sink] : unstarted_) {
    state_->note_progress(name);
    start_thread(
        [state = state_, name = name, sink = std::shared_ptr(std::move(sink))] { feed_sink(*state, name, *sink); });
  }
  unstarted_.clear();
}

void MetricsRelay::append(const std::string& lines) {
  if (lines.empty()) return;
  try {
    state_->others_files().refresh();
    // It is not synced, since the loop must not wait for the disk.
    std::ofstream file(others_file_, std::ios::binary | std::ios::app);
    file << lines;
    file.close();
    if (!file) throw failure(errno_text());
  } catch (const Error& error) {
    state_->warn_of_loss(
        cat("metrics are being lost, since ", others_file_.native(), " cannot be written: ", error.what()));
  }
}

void MetricsRelay::mark_round() {
  look_at_file();
  state_->mark_round();
}

void MetricsRelay::hurry(Clock::time_point deadline) {
  if (state_->deadline()) state_->end(deadline);
}

void MetricsRelay::report_warnings() {
  for (const std::string& text : state_->take_warnings()) log_.warn(text);
}

void MetricsRelay::finish(Clock::time_point deadline, Callback done) {
  look_at_file();
  state_->end(deadline);
  notice_ = loop_.after(RelayState::longest_stall + 1s, [this] {
    log_.info(cat("waiting for ", join(state_->busy_sinks(), " and "), " to take the rest of the metrics"));
  });
  const auto check = [this, done = std::move(done)] {
    const std::string late = join(state_->busy_sinks(), " and ");
    if (!late.empty() && !state_->is_out_of_time()) return;
    poll_.reset();
    notice_.reset();
    report_warnings();
    if (!late.empty()) log_.warn("the last metrics did not reach " + late);
    done();
  };
  poll_ = loop_.every(2ms, check);
  check();
}

}  // namespace muster
