#include "report/journal.hpp"

#include "blame/status_view.hpp"
#include "report/failure_report.hpp"

namespace muster {
namespace {

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Json workers_json(const std::vector<WorkerSnapshot>& workers) {
  Json all = Json::array();
  for (const WorkerSnapshot& worker : workers) {
    Json one = usage_json(worker.usage);
    one.set("rank", worker.rank >= 0 ? Json(worker.rank) : Json());
    all.push(one);
  }
  return all;
}

}  // namespace

class Journal::Sink final : public MetricSink {
 public:
  explicit Sink(Journal journal) : journal_(std::move(journal)) {}

  [[nodiscard]] Duration period() const override { return 1s; }

  void write(std::span<const Metric> metrics) override {
    for (auto first = metrics.begin(); first != metrics.end();) {
      Json values = Json::object();
      auto next = first;
      for (; next != metrics.end() && next->step == first->step; ++next)
        values.set(journal_.redact_(next->name), next->value);
      journal_.write("metrics", Json::object({{"step", first->step}, {"values", values}}), first->time);
      first = next;
    }
  }

 private:
  Journal journal_;
};

Journal::Journal(Write write_line, Redactor redact, const std::string& platform, const JobIdentity& identity)
    : write_line_(std::move(write_line)), redact_(std::move(redact)), run_(identity.run) {
  Json details = Json::object({{"schema", journal_schema}, {"platform", platform}});
  identity.add_to(details);
  write("job", details, unix_time());
}

void Journal::record(const JobEvent& event) const {
  using Kind = JobEvent::Kind;
  Json details = Json::object({{"attempt", event.round.attempt}, {"stage", std::int64_t{event.round.stage} + 1}});
  for (const auto& [key, text] : {std::pair("replica", event.replica), {"host", event.host}, {"text", event.text}}) {
    if (!text.empty()) details.set(key, redact_(text));
  }
  if (event.kind == Kind::stop || event.kind == Kind::end) {
    details.set("seconds_since_progress", std::chrono::duration<double>(event.silence).count());
    details.set("failure", event.outcome.failed() ? failure_json(event.outcome, redact_) : Json());
  }
  if (event.kind == Kind::usage) details.set("workers", workers_json(event.workers));
  for (const Json& figures : event.figures.items()) details.set(figures.key(), figures);
  write(name_of(event.kind), details, unix_time());
}

std::unique_ptr<MetricSink> Journal::metric_sink() const { return std::make_unique<Sink>(*this); }

void Journal::write(const char* event, const Json& details, double time) const {
  Json line = Json::object({{"event", event}, {"time", std::round(time * 1000) / 1000}});
  for (const Json& detail : details.items()) line.push(detail, detail.key());
  line.set("run", run_);
  write_line_(line.dump() + '\n');
}

}  // namespace muster
