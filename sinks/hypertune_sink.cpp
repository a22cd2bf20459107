#include <ranges>
#include <set>

#include "muster/json.hpp"
#include "sinks/metric_sinks.hpp"

namespace muster {
namespace {

constexpr std::size_t kept_entries = 100;
constexpr std::size_t most_metrics = 10'000;

class HypertuneSink final : public MetricSink {
 public:
  HypertuneSink(fs::path file, std::string trial, Warn warn)
      : file_(std::move(file)), trial_(trial.empty() ? "0" : std::move(trial)), warn_(std::move(warn)) {}

  [[nodiscard]] Duration period() const override { return 1s; }
  [[nodiscard]] MetricsReader::Mode reading() const override { return MetricsReader::Mode::skim; }

  void write(std::span<const Metric> metrics) override {
    if (metrics.empty()) return;
    // The work is done on a copy, because a write that fails is repeated with the same metrics.
    Metrics entries = entries_;
    for (const Metric& metric : metrics) {
      if (is_reserved(metric.name)) {
        warn_(cat(excerpt(metric.name), " is not written to the hypertune file, whose own key it is; rename it"));
      } else {
        entries.push_back(metric);
      }
    }
    entries = worth_keeping(entries);
    std::string text;
    for (const Metric& metric : entries) text += line(metric);
    make_folder(fs::absolute(file_).parent_path());
    replace_file(file_, text);
    entries_ = entries;
  }

 private:
  static bool is_reserved(const std::string& name) {
    return name == "checkpoint_path" || name == "global_step" || name == "timestamp" || name == "trial";
  }

  // Each metric's latest, and the newest of the others for as long as there is room. A metric that is reported often
  // therefore cannot push out the one that the tuning service is looking for.
  [[nodiscard]] Metrics worth_keeping(const Metrics& entries) const {
    std::set<std::string_view> unseen;
    for (const Metric& entry : entries) unseen.insert(entry.name);
    auto room = static_cast<std::ptrdiff_t>(kept_entries) - std::ssize(unseen);
    Metrics kept;
    for (const Metric& entry : entries | std::views::reverse) {
      const bool is_latest = unseen.erase(entry.name) > 0;
      if (is_latest || room > 0) kept.push_back(entry);
      if (!is_latest) --room;
    }
    if (kept.size() > most_metrics) {
      warn_(cat("the hypertune file has only the ", most_metrics, " metrics that were reported last"));
      kept.resize(most_metrics);
    }
    std::ranges::reverse(kept);
    return kept;
  }

  // As in the cloudml-hypertune package, the keys are sorted and only the time is a number:
  //
  //   {"checkpoint_path": "", "global_step": "3", "loss": "0.2", "timestamp": 1700000000.5, "trial": "7"}
  [[nodiscard]] std::string line(const Metric& metric) const {
    std::map<std::string, Json> entry = {
        {"checkpoint_path", ""}, {"global_step", cat(metric.step)}, {"timestamp", metric.time}, {"trial", trial_}};
    const bool is_finite = std::isfinite(metric.value);
    const std::string value_text = is_finite ? Json(metric.value).text() : std::to_string(metric.value);
    entry.emplace(metric.name, value_text);
    Strings members;
    for (const auto& [key, value] : entry) members.push_back(cat(Json(key).dump(), ": ", value.dump()));
    return cat('{', join(members, ", "), "}\n");
  }

  fs::path file_;
  std::string trial_;
  Warn warn_;
  Metrics entries_;
};

}  // namespace

std::unique_ptr<MetricSink> make_hypertune_sink(fs::path file, std::string trial, Warn warn) {
  return std::make_unique<HypertuneSink>(std::move(file), std::move(trial), std::move(warn));
}

}  // namespace muster
