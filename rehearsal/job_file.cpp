#include "rehearsal/job_file.hpp"

#include "base/format.hpp"
#include "base/parse_json.hpp"
#include "platform/packed_args.hpp"
#include "topology/channel.hpp"

namespace muster {
namespace {

using Problems = std::vector<kit::Problem>;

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

kit::JobFile read_job(const StringMap& answer) {
  kit::JobFile job{.nodes = count_in(answer, "nodes", 1, 1),
                   .replicas_per_node = count_in(answer, "replicas_per_node", 1, 1, max_workers_per_replica),
                   .ps = count_in(answer, "ps", 0, 0),
                   .evaluators = count_in(answer, "evaluators", 0, 0),
                   .distribution = value_of(answer, "distribution"),
                   .distribution_place = value_of(answer, "distribution_place"),
                   .settings = with_prefix(answer, "settings/"),
                   .working_folder = value_of(answer, "working_folder"),
                   .folders = list_of(answer, "folders"),
                   .notes = list_of(answer, "notes")};
  for (const StringMap& group : records_of(answer, "groups")) {
    job.groups.push_back({count_in(group, "replicas", 1, 0, max_replicas * max_workers_per_replica),
                          list_of(group, "command"), value_of(group, "place"), with_prefix(group, "env/"),
                          count_in(group, "gpus", 0, 0)});
  }
  if (const StringMap tuning = with_prefix(answer, "tuning/"); !tuning.empty()) job.tuning = read_tuning(tuning);
  return job;
}

Problems read_problems(const StringMap& answer) {
  Problems problems;
  for (const StringMap& entry : records_of(answer, "problems")) {
    problems.push_back({value_of(entry, "severity") != "warning", value_of(entry, "place"), value_of(entry, "message"),
                        value_of(entry, "cure")});
  }
  return problems;
}

// Who starts a node's workers: the platform, Muster, or a launcher. If two of them do, the job is multiplied. If none
// does, GPUs stay idle.
struct FanOut {
  bool names_muster = false;
  bool is_under_muster = false;  // The command is `muster ... -- PROGRAM`.
  std::optional<Launcher> launcher;
};

// The command may be one text for a shell. Its scripts are looked for in `folder`.
FanOut fan_out_of(const Strings& command, const fs::path& folder, LauncherFinder find_launcher) {
  const Strings words = split(join(command, " "), " \t\n");
  const auto muster = std::ranges::find(words, "muster", [](const auto& word) { return fs::path(word).filename(); });
  const auto dashes = std::find(muster, words.end(), "--");
  FanOut fan_out{.names_muster = muster != words.end(), .is_under_muster = dashes != words.end()};
  fan_out.launcher = find_launcher(fan_out.is_under_muster ? Strings(dashes + 1, words.end()) : command, folder);
  return fan_out;
}

void check_launcher(const kit::JobFile& job, const kit::Group& group, const FanOut& fan_out, Problems& problems) {
  if (!fan_out.launcher) return;
  const std::string& name = fan_out.launcher->name;
  if (job.replicas_per_node > 1) {
    problems.push_back(
        {true, group.place,
         cat("runs the launcher ", name, " inside each of ", job.replicas_per_node, " processes per node"),
         cat("set ", job.distribution_place, " to 1, or run the script without ", name)});
  } else if (name.starts_with("mpi") && job.distribution == "mpi" && !fan_out.is_under_muster) {
    problems.push_back({true, group.place, cat("runs the launcher ", name, " inside the platform's own mpirun"),
                        cat("run the program without ", name)});
  } else if (fan_out.is_under_muster && job.nodes > 1 && !fan_out.launcher->spans_nodes()) {
    problems.push_back({true, group.place,
                        cat("runs the launcher ", name, " inside `muster run` on ", job.nodes, " nodes"),
                        cat("run the script without ", name, "; Muster gives it what it needs")});
  }
}

void check_gpu_use(const kit::JobFile& job, const kit::Group& group, const FanOut& fan_out, Problems& problems) {
  const int per_node = job.replicas_per_node;
  const bool command_fans_out = fan_out.names_muster || fan_out.launcher || job.distribution == "tensorflow";
  if (job.distribution_place.empty() || group.gpus == 0 || per_node == group.gpus) return;
  if (per_node == 1 && command_fans_out) return;
  // A node's only process may well drive all of its GPUs, so that is only a warning.
  const bool is_error = per_node > 1 && per_node < group.gpus;
  const std::string effect =
      per_node < group.gpus ? cat(group.gpus - per_node, " would stay idle") : "some would share one";
  problems.push_back({is_error, job.distribution_place,
                      cat("starts ", per_node, " on a node with ", count_of(group.gpus, "GPU"), ", so ", effect),
                      cat("set it to ", group.gpus, ", or to 1 with `muster run --` before the command")});
}

}  // namespace

std::string JobFinding::sentence() const {
  return cat(problem.place.empty() ? "the file" : problem.place, ' ', problem.message);
}

int Verdict::errors() const {
  const auto is_error = [](const JobFinding& finding) { return finding.problem.is_error; };
  return static_cast<int>(std::ranges::count_if(findings, is_error));
}

std::string Verdict::text() const {
  std::string text;
  for (const JobFinding& finding : findings)
    text += cat(finding.where, ": ", finding.severity(), ": ", finding.sentence(), "\n  cure: ", finding.problem.cure,
                '\n');
  return text;
}

JobSource::JobSource(const Platforms& platforms, const fs::path& file, const std::string& platform)
    : file_(file == "-" ? "stdin" : file), yaml_(file == "-" ? read_yaml_from_stdin() : read_yaml(file)) {
  if (!yaml_.value.is_object())
    throw input_error(file_.string(), ":1: this is no job file; expected `key: value` lines");
  if (!platform.empty()) {
    plugin_ = &platforms.named(platform);
    return;
  }
  Strings asked;
  for (const Plugin& plugin : platforms.plugins()) {
    if (!plugin.can_read_jobs()) continue;
    asked.push_back(plugin.name());
    if (value_of(ask(plugin, {}, false), "recognised") != "true") continue;
    if (plugin_ != nullptr) {
      throw input_error(file_.string(), " looks like a job of both ", plugin_->name(), " and ", plugin.name(),
                        "; choose one with --platform");
    }
    plugin_ = &plugin;
  }
  if (plugin_ == nullptr) {
    throw input_error(file_.string(), ":1: this is not a job file of any of ", join(asked, ", "),
                      "; pass --platform to learn what it lacks");
  }
}

StringMap JobSource::ask(const Plugin& plugin, const kit::Rehearsal& rehearsal, bool insist) const {
  StringMap request = {{"job", yaml_.value.dump()},
                       {"insist", insist ? "true" : ""},
                       {"folder", fs::absolute(file_).parent_path().lexically_normal()},
                       {"storage", rehearsal.storage},
                       {"isolated", rehearsal.isolated ? "true" : ""},
                       {"trial", rehearsal.trial}};
  kit::put_list(request, "entrypoint", rehearsal.entrypoint);
  kit::put_list(request, "parameters", channel::flatten(rehearsal.parameters));
  return plugin.read_job(request);
}

kit::JobFile JobSource::read(const kit::Rehearsal& rehearsal) const { return read_job(ask(*plugin_, rehearsal, true)); }

Verdict JobSource::check(LauncherFinder find_launcher) const {
  const StringMap answer = ask(*plugin_, {}, true);
  Problems problems = read_problems(answer);
  const kit::JobFile job = read_job(answer);
  for (const kit::Group& group : job.groups) {
    const FanOut fan_out = fan_out_of(group.command, job.working_folder, find_launcher);
    check_launcher(job, group, fan_out, problems);
    check_gpu_use(job, group, fan_out, problems);
  }

  std::ranges::stable_sort(problems, {}, [this](const kit::Problem& problem) { return yaml_.line_of(problem.place); });
  Verdict verdict;
  std::set<std::string> told;  // An alias repeats its anchor's mistakes.
  for (const kit::Problem& problem : problems) {
    const std::string where = cat(file_.string(), ':', yaml_.line_of(problem.place));
    const std::string last_step = problem.place.substr(problem.place.rfind('.') + 1);
    const bool is_new = told.insert(cat(where, last_step, problem.message)).second;
    if (is_new) verdict.findings.push_back({where, problem});
  }
  return verdict;
}

Verdict check_sdk_arguments(const Plugin& plugin, const std::string& json) {
  Json arguments;
  try {
    arguments = parse_json(json);
  } catch (const Error& error) {
    throw usage_error("--args is not valid JSON: ", error.what(), "; pass json.dumps(arguments, default=str)");
  }
  if (!arguments.is_array()) throw usage_error("--args is not a list; expected JSON such as [\"--epochs\", 3]");

  Verdict verdict;
  const std::string flat = Json::array(flatten_args(arguments)).dump();
  for (std::size_t at = 0; at < arguments.items().size(); ++at) {
    const Json& item = arguments.items()[at];
    if (!item.is_array() && !item.is_object() && !item.is_null()) continue;
    const char* kind = item.is_array() ? "a list" : "a mapping";
    const kit::Problem problem = {
        true, cat("arguments[", at, ']'),
        cat("is ", item.is_null() ? "None" : kind, ", where the platform takes a single value: ", excerpt(item.dump())),
        item.is_null() ? "leave it out" : "pass the flat list " + flat};
    verdict.findings.push_back({"--args", problem});
  }
  if (!plugin.can_read_jobs()) return verdict;
  for (const kit::Problem& problem : read_problems(plugin.read_job({{"arguments", json}})))
    verdict.findings.push_back({"--args", problem});
  return verdict;
}

}  // namespace muster
