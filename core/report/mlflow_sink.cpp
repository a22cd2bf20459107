#include <map>
#include <span>

#include "base/parse_json.hpp"
#include "report/http.hpp"
#include "report/metric_sinks.hpp"

namespace muster {
namespace {

// Azure ML's limits. It documents batches of 250, and has been seen to refuse more than 200.
constexpr std::size_t largest_batch = 200;
constexpr std::size_t most_names = 50;
constexpr int most_rows_of_a_name = 1'000'000;
constexpr std::size_t longest_name = 250;
constexpr Duration token_age = 1h;  // A token can be exchanged only while it is valid.

// MLflow refuses a whole batch for one bad name, so the characters that it does not take are replaced.
std::string valid_name(std::string name) {
  for (char& letter : name) {
    const bool is_ascii = static_cast<unsigned char>(letter) <= 127;
    const bool fits = !is_ascii || std::isalnum(letter) != 0 || contains("_-. /", {&letter, 1});
    if (!fits) letter = '_';
  }
  return name.substr(0, longest_name);
}

// JSON has no numbers that are not finite, so MLflow takes those as text.
Json metric_value(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

// Counts one more row of the metric `name`, unless that would pass one of a run's limits.
bool count_row(std::map<std::string, int>& rows_by_name, const std::string& name) {
  const bool is_new_name = !rows_by_name.contains(name);
  if (is_new_name && rows_by_name.size() >= most_names) return false;
  int& rows = rows_by_name[name];
  if (rows >= most_rows_of_a_name) return false;
  ++rows;
  return true;
}

bool is_token_refused(long status) { return status == 401 || status == 403; }

// A timeout, a rate limit or a server's error may pass, so the request is worth repeating.
bool is_temporary(long status) { return status == 408 || status == 429 || status >= 500; }

Json row(const Metric& metric) {
  return Json::object({{"key", valid_name(metric.name)},
                       {"value", metric_value(metric.value)},
                       {"timestamp", std::llround(metric.time * 1000)},
                       {"step", metric.step}});
}

class MlflowSink final : public MetricSink {
 public:
  MlflowSink(MetricSinks settings, std::string token, Warn warn)
      : settings_(std::move(settings)), token_(std::move(token)), warn_(std::move(warn)) {}

  [[nodiscard]] Duration period() const override { return 1s; }

  void write(const std::vector<Metric>& metrics) override {
    if (Clock::now() - refreshed_ > token_age) refresh_token();
    while (sent_ < metrics.size()) {
      const std::size_t batch_size = std::min(largest_batch, metrics.size() - sent_);
      const auto batch = std::span(metrics).subspan(sent_, batch_size);
      send(batch);
      sent_ += batch.size();
    }
    sent_ = 0;
  }

 private:
  void send(std::span<const Metric> batch) {
    // The counts are kept only once the batch is through, because a batch that fails is sent again.
    std::map<std::string, int> counts = rows_;
    Json rows = Json::array();
    for (const Metric& metric : batch) {
      const bool within_limits = count_row(counts, metric.name);
      if (within_limits) {
        rows.push(row(metric));
      } else {
        warn_(cat("some metrics are not sent to MLflow: a run takes ", most_names,
                  " names, and a million values of each"));
      }
    }
    if (!rows.items().empty()) post(Json::object({{"run_id", settings_.mlflow_run}, {"metrics", rows}}).dump());
    rows_ = counts;
  }

  void post(const std::string& body) {
    const std::string url = settings_.mlflow_url + "/api/2.0/mlflow/runs/log-batch";
    long status = http_request(url, token_, body).status;
    if (is_token_refused(status)) {
      const bool has_new_token = refresh_token();
      if (has_new_token) status = http_request(url, token_, body).status;
    }
    if (is_token_refused(status) || is_temporary(status)) throw failure("HTTP status ", status);
    if (status != 200) warn_(cat("MLflow refused some metrics with HTTP status ", status));
  }

  bool refresh_token() {
    if (settings_.mlflow_refresh_url.empty()) return false;
    const HttpAnswer answer = http_request(settings_.mlflow_refresh_url, token_);
    const std::string fresh = parse_json_or_null(answer.body)["token"].text();
    refreshed_ = Clock::now();
    if (fresh.empty()) return false;
    token_ = fresh;
    return true;
  }

  MetricSinks settings_;
  std::string token_;
  Warn warn_;
  Clock::time_point refreshed_ = Clock::now();
  std::map<std::string, int> rows_;  // how many have been sent, by the metric's name
  std::size_t sent_ = 0;             // how many of the current write's metrics are through; a retry goes on from there
};

}  // namespace

std::unique_ptr<MetricSink> make_mlflow_sink(const MetricSinks& settings, const Environment& env, Warn warn) {
  return std::make_unique<MlflowSink>(settings, value_of(env, settings.mlflow_token_variable), std::move(warn));
}

}  // namespace muster
