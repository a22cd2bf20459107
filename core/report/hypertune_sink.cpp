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
    std::deque<Metric> entries = entries_;
    for (const Metric& metric : metrics) add(metric, entries);
    std::string text;
    for (const Metric& metric : entries) text += line(metric);
    make_folder(fs::absolute(file_).parent_path());
    replace_file(file_, text);
    entries_ = entries;
  }

 private:
  // The oldest that is not its metric's last goes, so that a chatty metric cannot push the objective out.
  static void add(const Metric& metric, std::deque<Metric>& entries) {
    entries.push_back(metric);
    if (entries.size() <= kept_entries) return;
    const auto superseded = std::ranges::find_if(
        entries, [&](const Metric& old) { return std::ranges::count(entries, old.name, &Metric::name) > 1; });
    entries.erase(superseded == entries.end() ? entries.begin() : superseded);
  }

  // Keys are sorted, and only the time is a number.
  [[nodiscard]] std::string line(const Metric& metric) const {
    std::map<std::string, Json> entry = {
        {"checkpoint_path", ""}, {"global_step", cat(metric.step)}, {"timestamp", metric.time}, {"trial", trial_}};
    entry.emplace(metric.name, std::isfinite(metric.value) ? Json(metric.value).text() : std::to_string(metric.value));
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
