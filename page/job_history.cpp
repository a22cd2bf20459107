#include "page/job_history.hpp"

#include <ranges>

#include "base/format.hpp"
#include "page/journal_index.hpp"

namespace muster {
namespace {

double number_in(const Json& value) { return parse_number(value.text()).value_or(0); }

// Follows one job from its first line to its last.
class HistoryReader {
 public:
  explicit HistoryReader(const Json& job) {
    history_.platform = job["platform"].text();
    history_.job_id = job["job_id"].text();
    history_.began = number_in(job["time"]);
  }

  void read(const Json& line) {
    const std::string& event = line["event"].text();
    // A leader that the platform has started again begins with a line like the first.
    if (event == "job") lose_leader();
    // A clock may be set back, and metrics are written late.
    now_ = std::max(now_, number_in(line["time"]) - history_.began);
    if (event == "metrics") add_metrics(line);
    if (event == "join") join(line);
    if (event == "loss") lose(line);
    if (event == "start") start(line);
    if (event == "progress") timeline_.progress(now_);
    if (event == "usage") add_usage(line);
    if (event == "preflight") history_.preflight = line;
    if (event == "unfit") unfit_.try_emplace(line["replica"].text(), now_);
    if (event == "reserve" || event == "join") readmit(line["replica"].text());
    if (event == "finish" || event == "reserve") finished_.try_emplace(line["replica"].text(), now_);
    if (event == "notice" || event == "unfit") note(line["text"].text());
    if (event == "stop" || event == "end") stop(line, event == "end");
  }

  JobHistory finish() {
    history_.spans = timeline_.spans(now_);
    history_.costs = timeline_.costs(now_);
    for (const auto& [name, since] : unfit_) replica(name).own_spans.push_back({JobActivity::away, since, now_});
    for (const auto& [name, since] : lost_) replica(name).own_spans.push_back({JobActivity::away, since, now_});
    history_.length = now_;
    std::ranges::sort(history_.replicas, {}, [](const ReplicaHistory& one) {
      return std::tuple(!one.name.starts_with("trainer"), one.name.substr(0, one.name.find(' ')), one.name.size(),
                        one.name);
    });
    return std::move(history_);
  }

 private:
  ReplicaHistory& replica(const std::string& name) {
    const auto [place, is_new] = places_.try_emplace(name, history_.replicas.size());
    if (is_new) history_.replicas.push_back({.name = name, .joined = now_});
    return history_.replicas[place->second];
  }

  void note(std::string text) { history_.happenings.push_back({now_, std::move(text)}); }

  void add_metrics(const Json& line) {
    const double step = number_in(line["step"]);
    for (const Json& value : line["values"].items()) {
      history_.metrics[value.key()].push_back({step, parse_number(value.text()).value_or(std::nan(""))});
      timeline_.reach_step(now_, value.key(), step);
    }
  }

  void add_usage(const Json& line) {
    for (const Json& worker : line["workers"].items()) {
      UsageHistory& usage =
          history_.usage[worker.has("rank") ? "rank " + worker["rank"].text() : line["replica"].text()];
      for (const Json& figure : worker.items()) {
        if (figure.key() != "rank" && !figure.is_null()) usage[figure.key()].push_back({now_, number_in(figure)});
      }
    }
  }

  void join(const Json& line) {
    ReplicaHistory& joiner = replica(line["replica"].text());
    joiner.host = line["host"].text();
    const auto absence = lost_.extract(joiner.name);
    if (!absence) return;
    joiner.own_spans.push_back({JobActivity::away, absence.mapped(), now_});
    note(cat(joiner.name, " is back, on ", joiner.host));
  }

  void readmit(const std::string& name) {
    if (const auto since = unfit_.extract(name))
      replica(name).own_spans.push_back({JobActivity::away, since.mapped(), now_});
  }

  void lose(const Json& line) {
    lost_.try_emplace(line["replica"].text(), now_);
    note(line["text"].text());
  }

  void lose_leader() {
    lost_.try_emplace("trainer 0", now_);
    note("the leader's record ends here, and a new leader's begins");
    timeline_.lose_leader(now_);
    end_note_.reset();
  }

  void start(const Json& line) {
    history_.attempts = static_cast<int>(std::clamp(number_in(line["attempt"]), 0.0, 1e9)) + 1;
    note(cat("attempt ", line["attempt"].text(), ", stage ", line["stage"].text(), " starts"));
    timeline_.start(now_);
  }

  void stop(const Json& line, bool is_end) {
    const Json& failure = line["failure"];
    const std::string& kind = failure["kind"].text();
    Timeline::End how = kind == "hang" ? Timeline::End::hang : Timeline::End::failure;
    if (failure.is_null() || (is_end && kind == "signal")) how = Timeline::End::orderly;
    timeline_.stop(now_, how, number_in(line["seconds_since_progress"]), is_end);

    for (const auto& [name, since] : std::exchange(finished_, {}))
      replica(name).own_spans.push_back({JobActivity::waiting, since, now_});
    if (places_.contains(failure["replica"].text())) replica(failure["replica"].text()).failures.push_back(now_);
    if (is_end) {
      // A leader ends the job a second time if it then loses something, or learns why the scheduler has stopped it.
      if (end_note_) history_.happenings.erase(history_.happenings.begin() + *end_note_);
      end_note_ = std::ssize(history_.happenings);
      history_.has_ended = true;
      history_.failure = failure;
      note(failure.is_null() ? "the job succeeds" : "the job ends: " + failure["summary"].text());
    } else if (!failure.is_null()) {
      history_.earlier_failures.push_back(failure);
      note("the attempt ends: " + failure["summary"].text());
    }
  }

  JobHistory history_;
  std::map<std::string, std::size_t> places_;  // In history_.replicas.
  std::map<std::string, double> lost_;
  std::map<std::string, double> unfit_;
  std::map<std::string, double> finished_;
  std::optional<std::ptrdiff_t> end_note_;  // Its place among the happenings, once this leader has ended the job.
  double now_ = 0;
  Timeline timeline_;
};

// The last few, since a folder may have served thousands.
std::string list_of(const std::vector<IndexedJob>& jobs) {
  constexpr std::size_t most_listed = 20;
  Strings titles;
  for (const IndexedJob& job : jobs | std::views::reverse | std::views::take(most_listed))
    titles.push_back(job.title());
  return join(titles, ", ");
}

// Takes it out of `jobs`.
IndexedJob take_chosen(std::vector<IndexedJob>& jobs, const std::string& choice) {
  for (auto job = jobs.end(); job != jobs.begin();) {
    --job;
    if (!choice.empty() && !job->is_called(choice)) continue;
    IndexedJob chosen = std::move(*job);
    jobs.erase(job);
    return chosen;
  }
  throw input_error("--job is ", excerpt(choice), ", but the log folder has only ", list_of(jobs));
}

}  // namespace

JobHistory read_job_history(const std::vector<fs::path>& journals, const std::string& choice) {
  std::vector<IndexedJob> others = index_jobs(journals);
  const IndexedJob job = take_chosen(others, choice);
  std::optional<HistoryReader> reader;
  int damaged_lines = 0;
  for (const IndexedRun& run : job.runs) {
    damaged_lines = read_run(run, [&](const Json& line) {
      if (reader) {
        reader->read(line);
      } else {
        reader.emplace(line);
      }
    });
  }
  if (!reader) throw input_error(job.runs.front().journal.native(), " has changed while it was read");
  JobHistory history = reader->finish();
  if (!others.empty()) {
    const char* noun = choice.empty() ? "earlier job" : "other job";
    history.remarks.push_back(cat("this is ", job.title(), "; the log folder also has ",
                                  count_of(std::ssize(others), noun), ", which --job chooses: ", list_of(others)));
  }
  if (damaged_lines > 0)
    history.remarks.push_back(
        cat("left out ", count_of(damaged_lines, "line"), " of the journal that could not be read"));
  return history;
}

}  // namespace muster
