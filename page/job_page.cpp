#include "page/job_page.hpp"

#include "base/format.hpp"
#include "page/charts.hpp"
#include "preflight/figures.hpp"
#include "report/loss_watch.hpp"

namespace muster {
namespace {

constexpr std::size_t most_charts = 200;
constexpr std::size_t most_earlier_failures = 20;
constexpr std::size_t most_ranks = 64;
constexpr std::size_t happenings_at_each_end = 250;
constexpr double bytes_in_mebibyte = 1 << 20;

// The policy is a second line of defence: even text that got past the escaping could run and fetch nothing.
constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2933; background: #fff; max-width: 960px; margin: 24px auto; padding: 0 16px; }
h1 { font-size: 24px; margin: 0; }
h2 { font-size: 17px; margin: 26px 0 8px; }
p, td, summary, figcaption { overflow-wrap: anywhere; }
p { margin: 6px 0; }
pre { background: #f3f5f7; padding: 8px 10px; margin: 6px 0; font-size: 12.5px; white-space: pre-wrap; overflow-wrap: anywhere; }
td { padding: 2px 14px 2px 0; vertical-align: top; white-space: pre-wrap; }
td.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
text { font-size: 11px; fill: #52606d; }
figure { display: inline-block; width: 300px; margin: 0 16px 10px 0; vertical-align: top; }
.muted { color: #616e7c; }
.failure { border-left: 4px solid #c62828; padding-left: 14px; }
.key { display: inline-block; width: 11px; height: 11px; margin-right: 6px; background: var(--colour); }
rect { fill: var(--colour); }
.waiting { --colour: #cbd2d9; } .starting { --colour: #7cb9e8; } .training { --colour: #2e8b6a; }
.restarting { --colour: #f0a93b; } .hung { --colour: #8e5ea2; } .stalled { --colour: #d9665b; } .away { --colour: #3e4c59; }
.culprit { fill: #fff; stroke: #a61b1b; stroke-width: 3; }
.gap { fill: #fff; }
.axes { fill: none; stroke: #cbd2d9; }
.curve { fill: none; stroke: #1f6fb2; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }
</style>
)";

std::string verdict_of(const JobHistory& history) {
  if (!history.has_ended) return "The job is still running, or its leader was lost";
  if (history.failure.is_null()) return "The job succeeded";
  const std::string& kind = history.failure["kind"].text();
  if (kind == "hang") return "The job hung";
  return cat(kind == "signal" ? "The job was stopped" : "The job failed", " with status ",
             history.failure["status"].text());
}

// A chart ends at its last finite value, and would look as if the loss had settled.
std::string divergence_in(const JobHistory& history) {
  LossWatch watch;
  for (const auto& [name, points] : history.metrics) {
    if (!is_loss(name)) continue;
    for (const Point& point : points) watch.add({name, point.value, std::llround(std::clamp(point.step, -9e15, 9e15))});
  }
  const std::string divergence = watch.divergence(history.has_ended);
  if (divergence.empty()) return "";
  return (history.failure.is_null() ? ", but its " : ", and its ") + divergence;
}

double peak_of(const UsageHistory& usage, const std::string& key) {
  return usage.contains(key) ? std::ranges::max(usage.at(key), {}, &Point::value).value : 0;
}

std::string memory_cell(const UsageHistory& usage, const std::string& key) {
  return usage.contains(key) ? fixed(peak_of(usage, key) / bytes_in_mebibyte, 0) + " MiB" : "-";
}

std::string share_cell(const UsageHistory& usage, const std::string& key) {
  if (!usage.contains(key)) return "-";
  double sum = 0;
  for (const Point& point : usage.at(key)) sum += point.value;
  return fixed(100 * sum / static_cast<double>(usage.at(key).size()), 0) + '%';
}

std::string frame_text(const Json& frame) {
  return cat(frame["file"].text(), ':', frame["line"].text(), " in ", frame["function"].text());
}

class PageWriter {
 public:
  PageWriter(const JobHistory& history, const Redactor& redact) : history_(history), escape_(redact) {}

  std::string write() {
    add_heading();
    if (!history_.failure.is_null()) add_failure(history_.failure);
    page_ += "<h2>Timeline</h2>\n" + timeline_chart(history_, escape_);
    add_time_table();
    add_metrics();
    add_usage();
    add_preflight();
    add_happenings();
    add_earlier_failures();
    return page_ + "</html>\n";
  }

 private:
  void add(std::string_view tag, const std::string& text) {
    page_ += cat('<', tag, '>', escape_(text), "</", tag.substr(0, tag.find(' ')), ">\n");
  }

  void add_heading() {
    constexpr double latest_time = 8e9;
    const std::chrono::duration<double> since_1970(std::clamp(history_.began, 0.0, latest_time));
    const std::chrono::system_clock::time_point began(std::chrono::floor<std::chrono::seconds>(since_1970));
    add("title", cat("Muster: ", history_.job_id.empty() ? "a job" : history_.job_id));
    add("h1", verdict_of(history_) + divergence_in(history_));
    add("p class='muted'",
        cat(history_.job_id.empty() ? "A job" : history_.job_id, " on ", history_.platform, ", from ",
            utc_text(began).substr(0, std::size("2026-03-01T09:30:00") - 1), "Z, for ", time_text(history_.length),
            ", with ", count_of(std::ssize(history_.replicas), "replica"), " and ",
            count_of(history_.attempts, "attempt"), '.'));
    for (const std::string& remark : history_.remarks) add("p class='muted'", "Note: " + remark);
  }

  void add_failure(const Json& failure) {
    page_ += "<section class='failure'>";
    add("p", failure["summary"].text());
    if (failure.has("evidence")) add("p", failure["evidence"].text());
    if (failure.has("location")) add("p", "Location: " + frame_text(failure["location"]));
    if (failure.has("cause"))
      add("p", cat("Cause: ", failure["cause"].text(), ". Cure: ", failure["cure"].text(), '.'));
    if (failure.has("retry")) add("p", cat("Another try: ", failure["retry"].text(), '.'));
    Strings lines;
    for (const Json& line : failure["last_lines"].items()) lines.push_back(line.text());
    if (!lines.empty()) add("pre", join(lines, "\n"));
    for (const Json& group : failure["stacks"].items()) {
      const bool is_culprits =
          failure.has("rank") && std::ranges::count(group["ranks"].items(), failure["rank"].text(), &Json::text) > 0;
      Strings frames;
      for (const Json& frame : group["stack"].items()) frames.push_back(frame_text(frame));
      page_ += is_culprits ? "<details open>" : "<details>";
      add("summary", cat(group["who"].text(), ": ", group["where"].text()));
      add("pre", frames.empty() ? "There is no Python stack." : join(frames, "\n"));
      page_ += "</details>";
    }
    page_ += "</section>\n";
  }

  void add_time_table() {
    const Timeline::Costs& costs = history_.costs;
    std::map<JobActivity, double> totals = costs.seconds;
    for (const JobActivity always : {JobActivity::waiting, JobActivity::starting, JobActivity::restarting})
      totals.try_emplace(always);
    page_ += "<h2>Where the time went</h2>\n";
    add("p id='goodput'", cat("Goodput: ", fixed(100 * costs.goodput, 0), "% of the time went into new steps."));
    page_ += "<table id='time'>";
    for (const auto& [activity, seconds] : totals) {
      std::string name = activity_name(activity);
      if (activity == JobActivity::restarting) name = "lost to restarts";
      if (activity == JobActivity::hung) name = "lost to hangs";
      if (activity == JobActivity::stalled) name = "stalled before the failure";
      page_ += cat("<tr><td><span class='key ", activity_name(activity), "'></span>", name, "</td>");
      add("td class='number'", time_text(seconds));
      add("td class='number'", fixed(history_.length > 0 ? 100 * seconds / history_.length : 0, 0) + '%');
    }
    page_ += "</table>\n";
    if (costs.steps_done_again > 0) {
      add("p id='again'", cat("Of the training, ", time_text(costs.seconds_done_again), " went into ",
                              significant(costs.steps_done_again, 12), " steps that were done again."));
    }
    add("p class='muted'",
        "In the timeline, a dark bar is a replica that was away or unfit, and a ring marks the one that was blamed.");
  }

  // Of a large job, those with the most memory are shown.
  void add_usage() {
    std::vector<std::pair<std::string, UsageHistory>> ranks(history_.usage.begin(), history_.usage.end());
    if (ranks.empty()) return;
    std::ranges::stable_sort(ranks, std::greater{},
                             [](const auto& rank) { return peak_of(rank.second, "memory_bytes"); });
    add("h2", ranks.size() > most_ranks ? cat("What the ", most_ranks, " ranks with the most memory used")
                                        : "What the ranks used");
    ranks.resize(std::min(ranks.size(), most_ranks));
    page_ += "<table id='usage'><tr><td><td>most memory<td>mean CPU<td>mean GPU<td>most GPU memory";
    for (const auto& [name, usage] : ranks) {
      page_ += "<tr>";
      add("td", name);
      for (const std::string& cell : {memory_cell(usage, "memory_bytes"), share_cell(usage, "cpu_share"),
                                      share_cell(usage, "gpu_share"), memory_cell(usage, "gpu_memory_bytes")})
        add("td class='number'", cell);
    }
    page_ += "</table>\n";
    std::vector<Point> memory = ranks.front().second["memory_bytes"];
    if (memory.size() < 2) return;
    for (Point& point : memory) point = {std::round(point.step), point.value / bytes_in_mebibyte};
    page_ += "<figure>";
    add("figcaption", cat("The memory of ", ranks.front().first, ", in MiB"));
    page_ += metric_chart(memory, "second") + "</figure>";
  }

  void add_preflight() {
    if (history_.preflight.is_null()) return;
    add("h2", "The preflight before attempt " + history_.preflight["attempt"].text());
    add_table("devices", preflight::device_table(history_.preflight));
    add_table("links", preflight::link_table(history_.preflight));
  }

  void add_table(const char* id, const std::vector<Strings>& rows) {
    page_ += cat("<table id='", id, "'>");
    for (const Strings& row : rows) {
      page_ += "<tr>";
      for (const std::string& cell : row) add(&row == rows.data() ? "td class='muted'" : "td", cell);
    }
    page_ += "</table>\n";
  }

  void add_metrics() {
    if (history_.metrics.empty()) return;
    page_ += "<h2>Metrics</h2>\n";
    std::size_t drawn = 0;
    for (const auto& [name, points] : history_.metrics) {
      const auto gaps = std::ranges::count_if(points, [](const Point& point) { return std::isnan(point.value); });
      const double last = points.back().value;
      page_ += "<figure>";
      add("figcaption", cat(name, ": ", std::isnan(last) ? "not finite" : significant(last, 4),
                            gaps == 0 ? "" : cat(" (", count_of(gaps, "value"), " not finite)")));
      page_ += metric_chart(points) + "</figure>";
      ++drawn;
      if (drawn == most_charts) break;
    }
    if (drawn < history_.metrics.size()) add("p", cat("The journal has ", history_.metrics.size() - drawn, " more."));
  }

  void add_happenings() {
    page_ += "<h2>What happened</h2>\n<table>";
    std::vector<Happening> shown = history_.happenings;
    if (shown.size() > 2 * happenings_at_each_end + 1) {
      const auto left_out = shown.begin() + happenings_at_each_end;
      left_out->text = cat("(", shown.size() - 2 * happenings_at_each_end, " more, which the journal has)");
      shown.erase(left_out + 1, shown.end() - happenings_at_each_end);
    }
    for (const Happening& happening : shown) {
      page_ += "<tr>";
      add("td class='number muted'", time_text(happening.time));
      add("td", happening.text);
    }
    page_ += "</table>\n";
  }

  void add_earlier_failures() {
    const std::vector<Json>& failures = history_.earlier_failures;
    if (failures.empty()) return;
    const std::size_t shown = std::min(failures.size(), most_earlier_failures);
    add("h2", shown == failures.size() ? "Why earlier attempts ended"
                                       : cat("Why the last ", shown, " earlier attempts ended"));
    for (std::size_t place = failures.size() - shown; place < failures.size(); ++place) add_failure(failures[place]);
  }

  const JobHistory& history_;
  Escaper escape_;
  std::string page_{page_head};
};

}  // namespace

std::string job_page(const JobHistory& history, const Redactor& redact) { return PageWriter(history, redact).write(); }

}  // namespace muster
