#include "rehearsal/job_answer.hpp"

#include "base/environment.hpp"
#include "plan/framework.hpp"

namespace muster {
namespace {

int count_in(const StringMap& document, std::string_view key, int fallback, int low, int high = max_replicas) {
  const std::string& text = value_of(document, key);
  return text.empty() ? fallback : integer_in(key, text, low, high);
}

kit::Tuning read_tuning(const StringMap& document) {
  constexpr int largest = std::numeric_limits<int>::max();
  kit::Tuning tuning{value_of(document, "metric"), value_of(document, "goal") != "minimize",
                     value_of(document, "algorithm"), count_in(document, "max_trials", 1, 1, largest),
                     count_in(document, "seed", 0, 0, largest)};
  for (const StringMap& entry : records_of(document, "parameters")) {
    const auto number = [&](const char* key) { return parse_number(value_of(entry, key)).value_or(0); };
    tuning.parameters.push_back({value_of(entry, "name"), value_of(entry, "kind"), list_of(entry, "values"),
                                 number("first"), number("second"), number("step")});
  }
  return tuning;
}

}  // namespace

kit::JobFile job_in(const StringMap& answer) {
  kit::JobFile job{.nodes = count_in(answer, "nodes", 1, 1),
                   .replicas_per_node = count_in(answer, "replicas_per_node", 1, 1, max_workers_per_replica),
                   .ps = count_in(answer, "ps", 0, 0),
                   .evaluators = count_in(answer, "evaluators", 0, 0),
                   .distribution = value_of(answer, "distribution"),
                   .distribution_place = value_of(answer, "distribution_place"),
                   .settings = with_prefix(answer, "settings/"),
                   .working_folder = value_of(answer, "working_folder"),
                   .folders = list_of(answer, "folders"),
                   .notes = list_of(answer, "notes"),
                   .unchecked = value_of(answer, "unchecked"),
                   .outputs = with_prefix(answer, "outputs/"),
                   .local_paths = with_prefix(answer, "local_paths/"),
                   .references = with_prefix(answer, "references/"),
                   .name = value_of(answer, "name"),
                   .place = value_of(answer, "place"),
                   .needs = with_prefix(answer, "needs/"),
                   .grace_seconds = count_in(answer, "grace_seconds", 0, 0, longest_grace_seconds),
                   .stand_ins = with_prefix(answer, "stand_ins/")};
  for (const auto& [place, line] : with_prefix(answer, "lines/"))
    job.lines[place] = integer_in("lines/" + place, line, 1, std::numeric_limits<int>::max());
  for (const StringMap& group : records_of(answer, "groups")) {
    job.groups.push_back({count_in(group, "replicas", 1, 0, max_replicas * max_workers_per_replica),
                          list_of(group, "command"), value_of(group, "place"), with_prefix(group, "env/"),
                          count_in(group, "gpus", 0, 0), value_of(group, "expands_variables") == "true",
                          value_of(group, "knows_node_rank") == "true"});
  }
  if (const StringMap tuning = with_prefix(answer, "tuning/"); !tuning.empty()) job.tuning = read_tuning(tuning);
  for (const StringMap& step : records_of(answer, "steps")) job.steps.push_back(job_in(step));
  return job;
}

std::vector<kit::Problem> problems_in(const StringMap& answer) {
  std::vector<kit::Problem> problems;
  for (const StringMap& entry : records_of(answer, "problems")) {
    problems.push_back({value_of(entry, "severity") != "warning", value_of(entry, "place"), value_of(entry, "message"),
                        value_of(entry, "cure"), value_of(entry, "can_be_rehearsed") == "true"});
  }
  return problems;
}

}  // namespace muster
