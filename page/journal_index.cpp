#include "page/journal_index.hpp"

#include <fstream>
#include <ranges>

#include "base/parse_json.hpp"
#include "report/journal.hpp"

namespace muster {
namespace {

enum class MetricLines : std::uint8_t { read, skipped };
using TakeLine = std::function<void(const std::string& run, const Json& line)>;

// A line is such as {"event":"start","time":1798675259.484,"attempt":0,"stage":1,"run":"3fa81c07"}. Release 0.1.0 wrote
// no run, so its jobs are numbered from 1, and a line belongs to the last of them. Returns how many lines are damaged.
int read_journal(const fs::path& journal, MetricLines metrics, const TakeLine& take) {
  std::error_code absent;
  std::ifstream file;
  if (fs::is_regular_file(journal, absent)) file.open(journal, std::ios::binary);
  if (!file.is_open())
    throw input_error("cannot read ", journal.native(), "; a job writes it if it has a log folder, as with --log-dir");
  int numbered_jobs = 0;
  int damaged_lines = 0;
  for (std::string text; std::getline(file, text);) {
    // A leader that was killed in the middle of a line leaves its successor's first line at the end of that.
    const std::size_t job_line = text.rfind(R"({"event":"job")");
    if (job_line != std::string::npos) text.erase(0, job_line);
    if (trim(text).empty()) continue;
    if (metrics == MetricLines::skipped && text.starts_with(R"({"event":"metrics")")) continue;

    const Json line = parse_json_or_null(text);
    const bool is_job = line["event"].text() == "job";
    if (is_job && parse_number(line["schema"].text()) != journal_schema)
      throw input_error(journal.native(), " has schema ", excerpt(line["schema"].text()), ", and this release reads ",
                        journal_schema);
    if (is_job && !line.has("run")) ++numbered_jobs;
    if (!line.has("event")) {
      ++damaged_lines;
    } else if (line.has("run")) {
      take(line["run"].text(), line);
    } else {
      take(cat(numbered_jobs), line);
    }
  }
  return damaged_lines;
}

void note_event(IndexedRun& run, const Json& line) {
  const std::string& event = line["event"].text();
  const double time = parse_number(line["time"].text()).value_or(0);
  if (event == "job") run.began = time;
  if (event != "metrics") run.last_event = time;
  if (event == "start" && !run.first_start) {
    run.first_start = time;
    run.resumes = parse_number(line["attempt"].text()) > 0;
  }
  if (event != "end") return;
  run.verdict = "succeeded";
  if (line.has("failure")) run.verdict = "status " + line["failure"]["status"].text();
}

std::vector<IndexedRun> index_runs(const fs::path& journal) {
  std::vector<IndexedRun> runs;
  std::map<std::string, std::size_t> places;
  read_journal(journal, MetricLines::skipped, [&](const std::string& run, const Json& line) {
    if (line["event"].text() == "job" && places.try_emplace(run, runs.size()).second) {
      runs.push_back({.journal = journal, .identity = JobIdentity::read(line)});
      runs.back().identity.run = run;
    }
    if (const auto place = places.find(run); place != places.end()) note_event(runs[place->second], line);
  });
  return runs;
}

// Whether `later` is of a leader that the platform has started in place of `earlier`'s.
bool continues(const IndexedRun& later, const IndexedRun& earlier) {
  const bool has_run_beside = later.first_start && earlier.last_event > *later.first_start;
  if (!earlier.verdict.empty() || has_run_beside) return false;
  return later.identity.has_id_of(earlier.identity) ||
         (later.resumes && later.identity.has_leader_of(earlier.identity));
}

}  // namespace

std::string IndexedJob::title() const {
  const IndexedRun& last = runs.back();
  Strings details;
  if (!last.identity.job_id.empty()) details.push_back("job " + last.identity.job_id);
  if (!last.identity.trial.empty()) details.push_back("trial " + last.identity.trial);
  details.emplace_back(last.verdict.empty() ? "not ended" : last.verdict);
  return cat(last.identity.run, " (", join(details, ", "), ')');
}

bool IndexedJob::is_called(const std::string& name) const {
  return std::ranges::any_of(runs, [&](const IndexedRun& run) {
    return run.identity.run == name || run.identity.job_id == name || run.identity.trial == name;
  });
}

std::vector<IndexedJob> index_jobs(const std::vector<fs::path>& journals) {
  std::vector<IndexedRun> runs;
  for (const fs::path& journal : journals) std::ranges::move(index_runs(journal), std::back_inserter(runs));
  if (runs.empty())
    throw input_error(journals.front().native(), " is no journal of Muster's: no line has the event `job`");
  // Within one file the order of the lines is surer than the clocks.
  if (journals.size() > 1) std::ranges::stable_sort(runs, {}, &IndexedRun::began);

  std::vector<IndexedJob> jobs;
  for (IndexedRun& run : runs) {
    const auto is_continued = [&](const IndexedJob& job) { return continues(run, job.runs.back()); };
    const auto earlier = std::ranges::find_if(jobs | std::views::reverse, is_continued);
    if (earlier == jobs.rend()) {
      jobs.emplace_back();
    } else {
      std::rotate(std::prev(earlier.base()), earlier.base(), jobs.end());
    }
    jobs.back().runs.push_back(std::move(run));
  }
  return jobs;
}

int read_run(const IndexedRun& run, const std::function<void(const Json& line)>& take) {
  bool has_begun = false;
  return read_journal(run.journal, MetricLines::read, [&](const std::string& owner, const Json& line) {
    if (owner != run.identity.run) return;
    if (line["event"].text() == "job") has_begun = true;
    if (has_begun) take(line);
  });
}

}  // namespace muster
