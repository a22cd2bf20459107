#include "rehearsal/rehearsal.hpp"

#include <csignal>

#include "base/format.hpp"
#include "base/log.hpp"
#include "rehearsal/search.hpp"
#include "rehearsal/trials.hpp"

namespace muster {
namespace {

bool was_interrupted(int status) {
  const auto is_from = [status](int signal) { return status == exit_status::after_signal(signal); };
  return std::ranges::any_of(std::array{SIGINT, SIGTERM, SIGHUP, SIGQUIT}, is_from);
}

bool holds_data(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent) || (fs::is_directory(path, absent) && !fs::is_empty(path, absent));
}

// The name of a nested pipeline stands for all its steps.
bool is_chosen(const std::string& step, const std::string& choice) {
  return choice.empty() || step == choice || step.starts_with(choice + '.');
}

Strings names_of(const std::vector<kit::JobFile>& steps) {
  Strings names;
  for (const kit::JobFile& step : steps) names.push_back(step.name);
  return names;
}

class Rehearser {
 public:
  Rehearser(const Platforms& platforms, const JobSource& source, const RehearsalOptions& options,
            const Environment& env)
      : platforms_(platforms), source_(source), options_(options), env_(env), log_(env, options.emulation.log_level) {}

  RehearsalResult run() {
    const kit::JobFile job = source_.read(options_.rehearsal).job;
    check();
    if (!job.stand_ins.empty()) return {run_script(job)};
    const std::vector<kit::JobFile> steps = chosen_steps(job);
    for (const kit::JobFile& step : steps) require_command(step);
    require_command(job);
    log_.info(cat("rehearsing on ", source_.platform(), "; cloud storage is the folder ", options_.rehearsal.storage));
    if (steps.empty()) {
      const int status = run_job(job);
      return {status, rankings_};
    }
    for (const std::string& note : job.notes) log_.info(note);
    const int status = run_steps(steps);
    return {status, rankings_};
  }

 private:
  void check() {
    Verdict verdict = check_job(source_, options_.read_command, options_.rehearsal);
    std::erase_if(verdict.findings, [this](const JobFinding& finding) {
      return !finding.step.empty() && !is_chosen(finding.step, options_.step);
    });
    const std::string text(trim(verdict.text()));
    if (!verdict.unchecked.empty()) throw input_error("this file cannot be rehearsed as it is\n", text);
    const auto stands_in_the_way = [](const JobFinding& finding) {
      return finding.problem.is_error && !finding.problem.can_be_rehearsed;
    };
    if (std::ranges::any_of(verdict.findings, stands_in_the_way))
      throw input_error("the job file has ", count_of(verdict.errors(), "error"), '\n', text);
    if (verdict.errors() > 0) {
      log_.warn("the platform would refuse this job, though it can be rehearsed\n" + text);
    } else if (verdict.warnings() > 0) {
      log_.info(text);
    }
  }

  // The faults are for the jobs that the script starts.
  int run_script(const kit::JobFile& job) {
    if (!options_.step.empty()) throw usage_error("--step needs a pipeline, and a script runs as a whole");
    for (const std::string& note : job.notes) log_.info(note);
    return run_emulation(build_cluster_for_script(platforms_, job, env_), {.log_level = options_.emulation.log_level},
                         env_);
  }

  static void require_command(const kit::JobFile& job) {
    if (std::ranges::any_of(job.groups, [](const kit::Group& group) { return group.command.empty(); }))
      throw usage_error("the job file leaves the command to the image; give the image's entrypoint after --");
  }

  [[nodiscard]] std::vector<kit::JobFile> chosen_steps(const kit::JobFile& job) const {
    const std::string& choice = options_.step;
    if (choice.empty() || choice == job.name) return job.steps;
    if (job.steps.empty()) throw usage_error("--step needs a pipeline, and ", source_.file().string(), " has no steps");
    std::vector<kit::JobFile> chosen = job.steps;
    std::erase_if(chosen, [&](const kit::JobFile& step) { return !is_chosen(step.name, choice); });
    if (chosen.empty())
      throw usage_error("--step is ", excerpt(choice), "; expected one of ", join(names_of(job.steps), ", "));
    if (chosen.front().name == choice && !chosen.front().unchecked.empty())
      throw usage_error("the step ", choice, " is ", chosen.front().unchecked, ", which cannot run here");
    return chosen;
  }

  // Why a step cannot run, or "". The user may have put data where a step that was left out would have written it.
  [[nodiscard]] static std::string obstacle_of(const kit::JobFile& step, const Strings& left_out) {
    if (!step.unchecked.empty()) return "it is " + step.unchecked;
    for (const auto& [writer, path] : step.needs) {
      if (std::ranges::count(left_out, writer) > 0 && !holds_data(path))
        return cat("it needs the output of ", writer, "; put such data at ", path);
    }
    return "";
  }

  void warn_of_missing_inputs(const kit::JobFile& step, const Strings& chosen) {
    for (const auto& [writer, path] : step.needs) {
      if (std::ranges::count(chosen, writer) == 0 && !holds_data(path))
        log_.warn(cat("nothing is at ", path, " yet; run the step ", writer, " first, or put such data there"));
    }
  }

  // Nothing is removed, since the user may have put it there.
  void warn_of_old_outputs(const kit::JobFile& job) {
    for (const auto& [name, path] : job.outputs) {
      if (holds_data(path))
        log_.warn(cat("the output ", name, " already holds data, which stays; for a clean run, remove ", path));
    }
  }

  int run_steps(const std::vector<kit::JobFile>& steps) {
    const Strings names = names_of(steps);
    Strings left_out;
    for (std::size_t at = 0; at < steps.size(); ++at) {
      const kit::JobFile& step = steps[at];
      const std::string title = cat("step ", at + 1, " of ", steps.size(), ", ", step.name);
      if (const std::string obstacle = obstacle_of(step, left_out); !obstacle.empty()) {
        log_.warn(cat(title, ", is left out: ", obstacle));
        left_out.push_back(step.name);
        continue;
      }
      log_.info(title);
      warn_of_missing_inputs(step, names);
      warn_of_old_outputs(step);
      const int status = run_job(step);
      if (status == 0) continue;
      const Strings later(names.begin() + static_cast<std::ptrdiff_t>(at) + 1, names.end());
      const std::string rest = later.empty() ? "" : "; not run: " + join(later, ", ");
      log_.error(cat("the step ", step.name, " ended with status ", status, rest));
      return status;
    }
    if (left_out.size() == steps.size()) throw input_error("none of the steps can run here");
    if (!left_out.empty()) log_.warn("these steps were not rehearsed: " + join(left_out, ", "));
    return 0;
  }

  int run_job(const kit::JobFile& job) {
    for (const std::string& note : job.notes) log_.info(note);
    if (job.tuning) return tune(job, *job.tuning);
    return run_cluster(job, {}, "").status;
  }

  [[nodiscard]] kit::JobFile job_of_trial(const std::string& step, const Trial& trial) const {
    kit::Rehearsal rehearsal = options_.rehearsal;
    rehearsal.trial = trial.id;
    rehearsal.parameters = trial.values;
    rehearsal.step = step;
    const kit::JobFile job = source_.read(rehearsal).job;
    const auto found = std::ranges::find(job.steps, step, &kit::JobFile::name);
    return found == job.steps.end() ? job : *found;
  }

  Trial run_cluster(const kit::JobFile& job, Trial trial, const std::string& metric) {
    const ClusterRequest request{.platform = source_.platform(),
                                 .job = job,
                                 .storage = options_.rehearsal.storage,
                                 .trial = trial.id,
                                 .isolated = options_.rehearsal.isolated};
    std::error_code absent;
    if (!job.working_folder.empty() && !fs::is_directory(job.working_folder, absent))
      throw input_error("the job's code is expected in ", job.working_folder, ", which is no folder");
    for (const std::string& folder : job.folders) make_folder(folder);
    const Cluster cluster = build_cluster(platforms_, request, env_);
    trial.status = run_emulation(cluster, options_.emulation, env_);
    trial.outputs = job.outputs;
    if (trial.status == 0 && !metric.empty()) trial.objective = last_report(cluster.reports, metric);
    return trial;
  }

  // The outputs of a step that tunes are those of its best trial.
  void pass_on_outputs(const Trial& best, const kit::JobFile& step) {
    log_.info(cat("the outputs of ", step.name, " are those of trial ", best.id));
    for (const std::string& folder : step.folders) make_folder(folder);
    for (const auto& [name, path] : best.outputs) {
      if (!holds_data(path)) continue;
      fs::copy(path, step.outputs.at(name), fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    }
  }

  int tune(const kit::JobFile& job, kit::Tuning tuning) {
    if (tuning.algorithm != "grid" && tuning.algorithm != "random")
      log_.warn(cat("the file asks for ", tuning.algorithm, " search, which is not imitated; these trials are random"));
    tuning.max_trials = std::min(tuning.max_trials, options_.max_trials);
    const std::vector<StringMap> chosen = choose_trials(tuning);
    std::vector<Trial> trials;
    for (const StringMap& values : chosen) {
      Strings settings;
      for (const auto& [name, value] : values) settings.push_back(cat(name, '=', value));
      log_.info(cat("trial ", trials.size() + 1, " of ", chosen.size(), ": ", join(settings, ", ")));
      const Trial trial{.id = cat(trials.size() + 1), .values = values};
      const kit::JobFile of_trial = job_of_trial(job.name, trial);
      if (of_trial.outputs != job.outputs) warn_of_old_outputs(of_trial);
      trials.push_back(run_cluster(of_trial, trial, tuning.metric));
      if (was_interrupted(trials.back().status)) break;
    }
    const int first_status = trials.front().status;
    const int last_status = trials.back().status;
    rank_trials(trials, tuning);
    const bool is_step = !job.name.empty();
    if (is_step) rankings_ += cat("step ", job.name, ":\n");
    rankings_ += table_of_trials(trials, tuning);
    if (was_interrupted(last_status)) return last_status;
    if (!trials.front().objective) {
      log_.error(cat("no trial succeeded and reported ", excerpt(tuning.metric),
                     "; append it to the file that MUSTER_METRICS names, or use the platform's own library"));
      return std::max(first_status, exit_status::failure);
    }
    if (is_step) pass_on_outputs(trials.front(), job);
    return 0;
  }

  const Platforms& platforms_;
  const JobSource& source_;
  const RehearsalOptions& options_;
  const Environment& env_;
  Log log_;
  std::string rankings_;
};

}  // namespace

RehearsalResult rehearse(const Platforms& platforms, const JobSource& source, const RehearsalOptions& options,
                         const Environment& env) {
  return Rehearser(platforms, source, options, env).run();
}

}  // namespace muster
