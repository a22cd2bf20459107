#include "rehearsal/check.hpp"

#include "base/format.hpp"
#include "base/parse_json.hpp"
#include "platform/packed_args.hpp"
#include "rehearsal/job_answer.hpp"

namespace muster {
namespace {

using Problems = std::vector<kit::Problem>;

void check_launcher(const kit::JobFile& job, const kit::Group& group, const CommandReading& command,
                    Problems& problems) {
  if (!command.launcher) return;
  const std::string& name = command.launcher->name;
  if (job.replicas_per_node > 1) {
    problems.push_back(
        {true, group.place,
         cat("runs the launcher ", name, " inside each of ", job.replicas_per_node, " processes per node"),
         cat("set ", job.distribution_place, " to 1, or run the script without ", name)});
  } else if (name.starts_with("mpi") && job.distribution == "mpi" && !command.is_under_muster) {
    problems.push_back({true, group.place, cat("runs the launcher ", name, " inside the platform's own mpirun"),
                        cat("run the program without ", name)});
  } else if (command.is_under_muster && job.nodes > 1 && !command.launcher->spans_nodes()) {
    problems.push_back({true, group.place,
                        cat("runs the launcher ", name, " inside `muster run` on ", job.nodes, " nodes"),
                        cat("run the script without ", name, "; Muster gives it what it needs")});
  }
}

void check_gpu_use(const kit::JobFile& job, const kit::Group& group, const CommandReading& command,
                   Problems& problems) {
  const int per_node = job.replicas_per_node;
  const bool command_fans_out = command.names_muster || command.launcher || job.distribution == "tensorflow";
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

// This is no error, since a job is often checked away from its code and data.
void check_local_paths(const kit::JobFile& job, Problems& problems) {
  for (const auto& [place, path] : job.local_paths) {
    std::error_code absent;
    if (fs::exists(path, absent)) continue;
    problems.push_back({false, place,
                        cat("names ", fs::path(path).lexically_normal().string(), ", which does not exist"),
                        "it must be there when the job is submitted; a path starts at the file that holds it"});
  }
}

void check_with_steps(const kit::JobFile& job, CommandReader read_command, Problems& problems) {
  check_local_paths(job, problems);
  for (const kit::Group& group : job.groups) {
    const CommandReading command = read_command(group, job.working_folder);
    problems.insert(problems.end(), command.problems.begin(), command.problems.end());
    check_launcher(job, group, command, problems);
    check_gpu_use(job, group, command, problems);
  }
  for (const kit::JobFile& step : job.steps) check_with_steps(step, read_command, problems);
}

// A value that cannot be read at all is of the wrong type too, and one finding is enough for it.
void drop_implied_refusals(Problems& problems) {
  std::set<std::string> unreadable;
  for (const kit::Problem& problem : problems) {
    if (problem.is_error && !problem.can_be_rehearsed) unreadable.insert(problem.place);
  }
  std::erase_if(problems,
                [&](const auto& problem) { return problem.can_be_rehearsed && unreadable.contains(problem.place); });
}

std::string step_at(const kit::JobFile& job, const std::string& place) {
  for (const kit::JobFile& step : job.steps) {
    if (place == step.place || place.starts_with(step.place + '.')) return step.name;
  }
  return "";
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
    text += cat(finding.where.text(), ": ", finding.severity(), ": ", finding.sentence(),
                "\n  cure: ", finding.problem.cure, '\n');
  return text;
}

Verdict check_job(const JobSource& source, CommandReader read_command, const kit::Rehearsal& rehearsal) {
  auto [job, problems] = source.read(rehearsal);
  check_with_steps(job, read_command, problems);
  drop_implied_refusals(problems);

  Verdict verdict{.unchecked = job.unchecked};
  std::set<std::string> told;  // An alias repeats its anchor's mistakes, and a step its component's.
  for (const kit::Problem& problem : problems) {
    const FileLine where = source.locate(problem.place);
    const std::string last_key = problem.place.substr(problem.place.rfind('.') + 1);
    const bool is_new = told.insert(cat(where.text(), last_key, problem.message)).second;
    if (is_new) verdict.findings.push_back({where, problem, step_at(job, problem.place)});
  }
  std::ranges::stable_sort(verdict.findings, {}, [&](const JobFinding& finding) {
    return std::tuple(finding.where.file != source.file().native(), finding.where.file, finding.where.line);
  });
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
    verdict.findings.push_back({{"--args"}, problem});
  }
  if (!plugin.can_read_jobs()) return verdict;
  for (const kit::Problem& problem : problems_in(plugin.read_job({{"arguments", json}})))
    verdict.findings.push_back({{"--args"}, problem});
  return verdict;
}

}  // namespace muster
