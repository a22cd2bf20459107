#include "rehearsal/rehearsal.hpp"

#include <csignal>
#include <ranges>

#include "base/format.hpp"
#include "base/log.hpp"
#include "base/parse_json.hpp"
#include "rehearsal/search.hpp"

namespace muster {
namespace {

struct Trial {
  std::string id;
  StringMap values;
  int status = 0;
  std::optional<double> objective;
};

// The hypertune file and the tracking server's record are both lines of JSON objects, with the metric's name as a key.
std::optional<double> last_report(const fs::path& file, const std::string& metric) {
  constexpr std::size_t largest_file = std::size_t{256} << 20U;
  const Strings lines = split(read_file(file, largest_file).value_or(""), "\n");
  for (const std::string& line : std::views::reverse(lines)) {
    const Json entry = parse_json_or_null(line);
    if (entry.has(metric)) return parse_number(entry[metric].text());
  }
  return std::nullopt;
}

std::string ranking(std::vector<Trial> trials, const kit::Tuning& tuning) {
  // The best comes first, and those without a result last.
  std::ranges::stable_sort(trials, {}, [&](const Trial& trial) {
    return std::pair(!trial.objective, trial.objective.value_or(0) * (tuning.maximize ? -1 : 1));
  });
  std::vector<Strings> rows = {{"RANK", "TRIAL", tuning.metric}};
  for (const kit::Parameter& parameter : tuning.parameters) rows.front().push_back(parameter.name);
  for (const Trial& trial : trials) {
    const std::string excuse = trial.status == 0 ? "not reported" : cat("failed with ", trial.status);
    Strings row = {trial.objective ? cat(rows.size()) : "-", trial.id,
                   trial.objective ? significant(*trial.objective, 6) : excuse};
    for (const kit::Parameter& parameter : tuning.parameters) row.push_back(trial.values.at(parameter.name));
    rows.push_back(row);
  }
  return table(rows);
}

class Rehearser {
 public:
  Rehearser(const Platforms& platforms, const JobSource& source, const RehearsalOptions& options,
            const Environment& env)
      : platforms_(platforms), source_(source), options_(options), env_(env), log_(env, options.emulation.log_level) {}

  RehearsalResult run() {
    const Verdict verdict = source_.check(options_.find_launcher);
    if (verdict.errors() > 0)
      throw input_error("the job file has ", count_of(verdict.errors(), "error"), '\n', trim(verdict.text()));
    if (verdict.warnings() > 0) log_.info(std::string(trim(verdict.text())));
    const kit::JobFile job = source_.read(options_.rehearsal);
    if (std::ranges::any_of(job.groups, [](const kit::Group& group) { return group.command.empty(); })) {
      throw usage_error("the job file leaves the command to the image; give the image's entrypoint after --");
    }
    for (const std::string& note : job.notes) log_.info(note);
    log_.info(
        cat("rehearsing on ", source_.plugin().name(), "; cloud storage is the folder ", options_.rehearsal.storage));
    if (job.tuning) return tune(*job.tuning);
    return {.status = run_one({}, "").status};
  }

 private:
  Trial run_one(Trial trial, const std::string& metric) {
    kit::Rehearsal rehearsal = options_.rehearsal;
    rehearsal.trial = trial.id;
    rehearsal.parameters = trial.values;
    const ClusterRequest request{.platform = source_.plugin().name(),
                                 .job = source_.read(rehearsal),
                                 .storage = rehearsal.storage,
                                 .trial = trial.id,
                                 .isolated = rehearsal.isolated};
    for (const std::string& folder : request.job.folders) make_folder(folder);
    const Cluster cluster = build_cluster(platforms_, request, env_);
    trial.status = run_emulation(cluster, options_.emulation, env_);
    if (trial.status == 0 && !metric.empty()) trial.objective = last_report(cluster.reports, metric);
    return trial;
  }

  RehearsalResult tune(kit::Tuning tuning) {
    if (tuning.algorithm != "grid" && tuning.algorithm != "random")
      log_.warn(cat("the file asks for ", tuning.algorithm, " search, which is not imitated; these trials are random"));
    tuning.max_trials = std::min(tuning.max_trials, options_.max_trials);
    const std::vector<StringMap> chosen = choose_trials(tuning);
    std::vector<Trial> trials;
    for (const StringMap& values : chosen) {
      Strings settings;
      for (const auto& [name, value] : values) settings.push_back(cat(name, '=', value));
      log_.info(cat("trial ", trials.size() + 1, " of ", chosen.size(), ": ", join(settings, ", ")));
      trials.push_back(run_one({.id = cat(trials.size() + 1), .values = values}, tuning.metric));
      const int status = trials.back().status;
      for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
        if (status == exit_status::after_signal(signal)) return {status, ranking(trials, tuning)};
      }
    }
    if (std::ranges::any_of(trials, [](const Trial& trial) { return trial.objective.has_value(); }))
      return {0, ranking(trials, tuning)};
    log_.error(cat("no trial succeeded and reported ", excerpt(tuning.metric),
                   "; append it to the file that MUSTER_METRICS names, or use the platform's own library"));
    return {std::max(trials.front().status, exit_status::failure), ranking(trials, tuning)};
  }

  const Platforms& platforms_;
  const JobSource& source_;
  const RehearsalOptions& options_;
  const Environment& env_;
  Log log_;
};

}  // namespace

RehearsalResult rehearse(const Platforms& platforms, const JobSource& source, const RehearsalOptions& options,
                         const Environment& env) {
  return Rehearser(platforms, source, options, env).run();
}

}  // namespace muster
