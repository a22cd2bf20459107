#include "report/scoreboard.hpp"

#include <boost/locale/encoding_utf.hpp>

#include "base/format.hpp"

namespace muster {
namespace {

// A program that puts its step into its metrics' names must not fill the leader, or the server that scrapes it.
constexpr std::size_t most_metrics = 1000;
constexpr std::size_t longest_label = 256;

// Prometheus drops the whole page for one label that is not UTF-8.
std::string label_text(const std::string& value) {
  return boost::locale::conv::utf_to_utf<char>(value.substr(0, longest_label));
}

std::string label(const char* name, const std::string& value) {
  std::string text = cat(name, "=\"");
  for (const char letter : label_text(value)) {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + '"';
}

std::string number_text(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  return Json(value).dump();
}

class Gauge {
 public:
  Gauge(const char* name, const char* help) : name_(cat("muster_", name)), help_(help) {}

  Gauge& add(double value, const std::string& labels = "") {
    samples_ += cat(name_, labels.empty() ? "" : cat('{', labels, '}'), ' ', number_text(value), '\n');
    return *this;
  }
  [[nodiscard]] std::string text() const {
    if (samples_.empty()) return "";
    return cat("# HELP ", name_, ' ', help_, "\n# TYPE ", name_, " gauge\n", samples_);
  }

 private:
  std::string name_;
  const char* help_;
  std::string samples_;
};

class ScoreboardSink final : public MetricSink {
 public:
  explicit ScoreboardSink(std::shared_ptr<Scoreboard> board) : board_(std::move(board)) {}
  [[nodiscard]] Duration period() const override { return 1s; }
  void write(std::span<const Metric> metrics) override { board_->record(metrics); }

 private:
  std::shared_ptr<Scoreboard> board_;
};

}  // namespace

std::unique_ptr<MetricSink> Scoreboard::metric_sink() { return std::make_unique<ScoreboardSink>(shared_from_this()); }

void Scoreboard::record(const JobEvent& event) {
  using Kind = JobEvent::Kind;
  const std::scoped_lock lock(mutex_);
  round_ = event.round;
  if (event.kind == Kind::start) {
    phase_ = "running";
    timeline_.start(clock_());
  }
  if (event.kind == Kind::progress) timeline_.progress(clock_());
  if (event.kind == Kind::stop || event.kind == Kind::end) end_round(event);
  if (event.kind == Kind::usage) nodes_[event.replica] = {event.host, event.workers};
  if (event.kind == Kind::unfit) unfit_.insert(event.replica);
  // It has been taken back, or replaced.
  if (event.kind == Kind::join || event.kind == Kind::reserve || event.kind == Kind::usage) unfit_.erase(event.replica);
}

void Scoreboard::end_round(const JobEvent& event) {
  const bool is_of_job = event.kind == JobEvent::Kind::end;
  const Outcome::Kind kind = event.outcome.kind;
  Timeline::End how = kind == Outcome::Kind::hang ? Timeline::End::hang : Timeline::End::failure;
  if (!event.outcome.failed() || (is_of_job && kind == Outcome::Kind::signal)) how = Timeline::End::orderly;
  timeline_.stop(clock_(), how, std::chrono::duration<double>(event.silence).count(), is_of_job);
  phase_ = is_of_job ? "ending" : "gathering";
  nodes_.clear();
}

void Scoreboard::record(std::span<const Metric> metrics) {
  const std::scoped_lock lock(mutex_);
  for (const Metric& metric : metrics) {
    timeline_.reach_step(clock_(), metric.name, static_cast<double>(metric.step));
    const std::string name = label_text(redact_(metric.name));
    if (metrics_.size() < most_metrics || metrics_.contains(name)) metrics_[name] = metric;
  }
}

std::string Scoreboard::text() const {
  const std::scoped_lock lock(mutex_);
  const Timeline::Costs costs = timeline_.costs(clock_());
  Gauge phases("phase", "1 for the phase that the job is in.");
  for (const std::string phase : {"gathering", "running", "ending"})
    phases.add(phase == phase_ ? 1 : 0, label("phase", phase));
  Gauge times("time_seconds", "Where the job's time has gone.");
  for (const auto& [activity, seconds] : costs.seconds) times.add(seconds, label("activity", activity_name(activity)));
  Gauge values("metric", "The latest value of each of the job's own metrics.");
  Gauge steps("metric_step", "The step of that value.");
  for (const auto& [name, metric] : metrics_) {
    values.add(metric.value, label("name", name));
    steps.add(static_cast<double>(metric.step), label("name", name));
  }
  return cat(phases.text(), Gauge("attempt", "Counted from 0.").add(round_.attempt).text(),
             Gauge("stage", "Counted from 1.").add(round_.stage + 1.0).text(),
             Gauge("goodput_ratio", "The share of the time that went into new steps.").add(costs.goodput).text(),
             times.text(),
             Gauge("steps_done_again", "Since their attempt broke off.").add(costs.steps_done_again).text(),
             Gauge("unfit_nodes", "How many nodes are left out.").add(static_cast<double>(unfit_.size())).text(),
             workers_text(), values.text(), steps.text());
}

std::string Scoreboard::workers_text() const {
  const auto gauge = [this](const char* name, const char* help, const auto& value_of) {
    Gauge all(name, help);
    for (const auto& [replica, node] : nodes_) {
      for (const WorkerSnapshot& worker : node.workers) {
        const auto value = static_cast<double>(value_of(worker));
        const std::string labels =
            cat(label("rank", cat(worker.rank)), ',', label("replica", replica), ',', label("host", node.host));
        if (value >= 0) all.add(value, labels);
      }
    }
    return all.text();
  };
  using Worker = const WorkerSnapshot&;
  return cat(gauge("rank_memory_bytes", "The resident memory of its processes.",
                   [](Worker one) { return one.usage.memory_bytes; }),
             gauge("rank_cpu_share", "1 is a whole core.", [](Worker one) { return one.usage.cpu_share; }),
             gauge("rank_gpu_share", "The share of the time in which its GPU computes.",
                   [](Worker one) { return one.usage.gpu_share; }),
             gauge("rank_gpu_memory_bytes", "What is in use of its GPU's memory.",
                   [](Worker one) { return one.usage.gpu_memory_bytes; }),
             gauge("rank_step", "Its latest step.", [](Worker one) { return one.has_step ? one.step : -1; }),
             gauge("rank_since_progress_seconds", "The time since its last progress.",
                   [](Worker one) { return one.since_progress / 1.0s; }));
}

}  // namespace muster
