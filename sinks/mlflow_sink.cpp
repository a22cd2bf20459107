#include <map>
#include <set>

#include "base/format.hpp"
#include "base/parse_json.hpp"
#include "sinks/http.hpp"
#include "sinks/metric_sinks.hpp"
#include "sinks/mlflow_names.hpp"

namespace muster {
namespace {

// Azure ML's limits. It documents batches of 250, and has been seen to refuse more than 200.
constexpr std::size_t largest_batch = 200;
constexpr std::size_t most_names = 50;
constexpr int most_rows_of_a_name = 1'000'000;
constexpr Duration token_age = 1h;  // A token can be exchanged only while it is valid.

// JSON has no numbers that are not finite, so MLflow takes those as text.
Json metric_value(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

bool is_token_refused(long status) { return status == 401 || status == 403; }

// A timeout, a rate limit or a server's error may pass, so the request is worth repeating.
bool is_temporary(long status) { return status == 408 || status == 429 || status >= 500; }

// The body is such as {"error_code": "INVALID_PARAMETER_VALUE", "message": "..."}. Azure nests it under "error".
std::string refusal_text(const HttpAnswer& answer) {
  constexpr std::size_t longest_reason = 300;
  const Json body = parse_json_or_null(answer.body);
  std::string reason = printable((body.has("message") ? body : body["error"])["message"].text());
  if (reason.size() > longest_reason) reason = reason.substr(0, longest_reason) + "...";
  return cat("HTTP status ", answer.status, reason.empty() ? "" : ": ", reason);
}

using Row = std::tuple<std::string, std::int64_t, double>;
using Halves = std::pair<Metrics, Metrics>;

Row row_of(const Metric& metric) { return {metric.name, metric.step, metric.time}; }

// By their names, or for one metric by whether its values are finite. One half is empty if neither tells them apart.
Halves halves_of(const Metrics& metrics) {
  std::set<std::string> names;
  for (const Metric& metric : metrics) names.insert(metric.name);
  const std::string& middle = *std::next(names.begin(), std::ssize(names) / 2);
  Halves halves;
  for (const Metric& metric : metrics) {
    const bool is_in_first = names.size() > 1 ? metric.name < middle : !std::isfinite(metric.value);
    Metrics& half = is_in_first ? halves.first : halves.second;
    half.push_back(metric);
  }
  return halves;
}

class MlflowSink final : public MetricSink {
 public:
  MlflowSink(MetricSinks settings, std::string token, const Warn& warn)
      : settings_(std::move(settings)), token_(std::move(token)), warn_(warn), names_(warn) {}

  [[nodiscard]] Duration period() const override { return 1s; }
  [[nodiscard]] std::size_t largest_write() const override { return largest_batch; }

  void write(std::span<const Metric> metrics) override {
    if (Clock::now() - refreshed_ > token_age) try_refreshing_token();
    // The counts are kept only once the batch is through, because a batch that fails is sent again.
    std::map<std::string, int> rows = rows_;
    Metrics batch;
    for (const Metric& metric : metrics) {
      if (!rows.contains(metric.name) && rows.size() >= most_names) {
        warn_(cat("some metrics are not sent to MLflow, since a run takes ", most_names, " names"));
      } else if (rows[metric.name] >= most_rows_of_a_name - 1) {
        warn_(cat("MLflow takes a million values of ", excerpt(metric.name), ", so of the rest it gets the last"));
        held_back_[metric.name] = metric;
      } else {
        ++rows[metric.name];
        batch.push_back(metric);
      }
    }
    send(batch);
    rows_ = rows;
  }

  void finish() override {
    Metrics batch;
    for (const auto& [name, metric] : held_back_) batch.push_back(metric);
    send(batch);
  }

 private:
  // A metric that has been refused goes by itself from then on, so that it costs the others no more requests.
  void send(const Metrics& batch) {
    names_.add(batch);
    std::map<std::string, Metrics> groups;
    for (const Metric& metric : batch) {
      const std::string group = once_refused_.contains(metric.name) ? '/' + metric.name : "";
      if (!settled_.contains(row_of(metric))) groups[group].push_back(metric);
    }
    for (const auto& [group, metrics] : groups) send_or_split(metrics);
    settled_.clear();
  }

  // One value can get a whole batch refused, by a rule that only the server knows.
  void send_or_split(const Metrics& metrics) {
    const HttpAnswer answer = post(metrics);
    const auto [first, second] = answer.status == 200 ? Halves() : halves_of(metrics);
    if (!first.empty() && !second.empty()) {
      send_or_split(first);
      send_or_split(second);
      return;
    }
    for (const Metric& metric : metrics) settled_.insert(row_of(metric));
    const std::string& name = metrics.front().name;
    if (answer.status != 200 && once_refused_.insert(name).second)
      warn_(cat("MLflow refused some metrics, those of ", excerpt(name), ", with ", refusal_text(answer)));
  }

  // Throws if the same request may succeed later.
  HttpAnswer post(const Metrics& metrics) {
    Json rows = Json::array();
    for (const Metric& metric : metrics) {
      rows.push(Json::object({{"key", names_.of(metric.name)},
                              {"value", metric_value(metric.value)},
                              {"timestamp", std::llround(metric.time * 1000)},
                              {"step", metric.step}}));
    }
    const std::string body = Json::object({{"run_id", settings_.mlflow_run}, {"metrics", rows}}).dump();
    const std::string url = settings_.mlflow_url + "/api/2.0/mlflow/runs/log-batch";
    HttpAnswer answer = http_request(url, token_, body);
    if (is_token_refused(answer.status) && refresh_token()) answer = http_request(url, token_, body);
    if (is_token_refused(answer.status)) throw failure(refusal_text(answer));
    if (is_temporary(answer.status)) throw ServerUnavailable(cat("HTTP status ", answer.status), answer.retry_after);
    return answer;
  }

  // The old one is still valid, so a failure holds nothing up.
  void try_refreshing_token() {
    try {
      refresh_token();
    } catch (const ServerUnavailable&) {
      refreshed_ = Clock::now() - token_age + 1min;
    }
  }

  bool refresh_token() {
    if (settings_.mlflow_refresh_url.empty()) return false;
    const HttpAnswer answer = http_request(settings_.mlflow_refresh_url, token_);
    if (is_temporary(answer.status))
      throw ServerUnavailable(cat("HTTP status ", answer.status, " for a new token"), answer.retry_after);
    const std::string fresh = parse_json_or_null(answer.body)["token"].text();
    refreshed_ = Clock::now();
    if (fresh.empty()) return false;
    token_ = fresh;
    return true;
  }

  MetricSinks settings_;
  std::string token_;
  Warn warn_;
  MlflowNames names_;
  Clock::time_point refreshed_ = Clock::now();
  std::map<std::string, int> rows_;          // how many have been sent, by the metric's name
  std::map<std::string, Metric> held_back_;  // the latest of each metric that has one row left
  std::set<std::string> once_refused_;
  std::set<Row> settled_;  // of a batch that is only partly through
};

}  // namespace

std::unique_ptr<MetricSink> make_mlflow_sink(const MetricSinks& settings, const Environment& env, const Warn& warn) {
  return std::make_unique<MlflowSink>(settings, value_of(env, settings.mlflow_token_variable), warn);
}

}  // namespace muster
