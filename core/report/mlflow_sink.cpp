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

// One bad name would cost its whole batch.
std::string valid_name(std::string name) {
  for (char& letter : name) {
    const bool fits =
        static_cast<unsigned char>(letter) > 127 || std::isalnum(letter) != 0 || contains("_-. /", {&letter, 1});
    if (!fits) letter = '_';
  }
  return name.substr(0, longest_name);
}

Json row(const Metric& metric) {
  const char* infinity = metric.value > 0 ? "Infinity" : "-Infinity";
  const Json not_finite = std::isnan(metric.value) ? "NaN" : infinity;
  return Json::object({{"key", valid_name(metric.name)},
                       {"value", std::isfinite(metric.value) ? Json(metric.value) : not_finite},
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
      const auto batch = std::span(metrics).subspan(sent_, std::min(largest_batch, metrics.size() - sent_));
      send(batch);
      sent_ += batch.size();
    }
    sent_ = 0;
  }

 private:
  void send(std::span<const Metric> batch) {
    std::map<std::string, int> counts = rows_;
    Json rows = Json::array();
    for (const Metric& metric : batch) {
      if ((counts.size() < most_names || counts.contains(metric.name)) && counts[metric.name]++ < most_rows_of_a_name) {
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
    const auto refused = [](long status) { return status == 401 || status == 403; };
    long status = http_request(url, token_, body).status;
    if (refused(status) && refresh_token()) status = http_request(url, token_, body).status;
    if (refused(status) || status == 408 || status == 429 || status >= 500) throw failure("HTTP status ", status);
    if (status != 200) warn_(cat("MLflow refused some metrics with HTTP status ", status));
  }

  bool refresh_token() {
    if (settings_.mlflow_refresh_url.empty()) return false;
    const std::string fresh =
        parse_json_or_null(http_request(settings_.mlflow_refresh_url, token_).body)["token"].text();
    refreshed_ = Clock::now();
    if (!fresh.empty()) token_ = fresh;
    return !fresh.empty();
  }

  MetricSinks settings_;
  std::string token_;
  Warn warn_;
  Clock::time_point refreshed_ = Clock::now();
  std::map<std::string, int> rows_;  // by name
  std::size_t sent_ = 0;             // of the metrics in hand, so that a retry repeats none
};

}  // namespace

std::unique_ptr<MetricSink> make_mlflow_sink(const MetricSinks& settings, const Environment& env, Warn warn) {
  return std::make_unique<MlflowSink>(settings, value_of(env, settings.mlflow_token_variable), std::move(warn));
}

}  // namespace muster
