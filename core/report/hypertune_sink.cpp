#include <deque>

#include "muster/json.hpp"
#include "report/metric_sinks.hpp"

namespace muster {
namespace {

constexpr std::size_t kept_entries = 100;

class HypertuneSink final : public MetricSink {
 public:
  HypertuneSink(fs::path file, std::string trial)
      : file_(std::move(file)), trial_(trial.empty() ? "0" : std::move(trial)) {}

  [[nodiscard]] Duration period() const override { return 1s; }

  void write(const std::vector<Metric>& metrics) override {
    if (metrics.empty()) return;
    // The work is done on a copy, because a write that fails is repeated with the same metrics.
    std::deque<Metric> entries = entries_;
    for (const Metric& metric : metrics) add(metric, entries);
    std::string text;
    for (const Metric& metric : entries) text += line(metric);
    make_folder(fs::absolute(file_).parent_path());
    replace_file(file_, text);
    entries_ = entries;
  }

 private:
  // When the file is full, the oldest entry that is not its metric's latest is dropped. A metric that is reported often
  // therefore cannot push out the one that the tuning service is looking for.
  static void add(const Metric& metric, std::deque<Metric>& entries) {
    entries.push_back(metric);
    if (entries.size() <= kept_entries) return;
    const auto superseded = std::ranges::find_if(
        entries, [&](const Metric& old) { return std::ranges::count(entries, old.name, &Metric::name) > 1; });
    const auto dropped = superseded == entries.end() ? entries.begin() : superseded;
    entries.erase(dropped);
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
  std::deque<Metric> entries_;
};

}  // namespace

std::unique_ptr<MetricSink> make_hypertune_sink(fs::path file, std::string trial) {
  return std::make_unique<HypertuneSink>(std::move(file), std::move(trial));
}

}  // namespace muster
