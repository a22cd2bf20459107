#include "base/words.hpp"
#include "cli/commands.hpp"
#include "cli/job_options.hpp"
#include "cli/recovery_options.hpp"
#include "frameworks/catalog.hpp"
#include "process/init.hpp"
#include "topology/channel.hpp"

namespace muster::cli {
namespace {

std::vector<Strings> read_commands(const Arguments& arguments, const std::string& option) {
  std::vector<Strings> commands;
  for (const std::string& line : arguments.all(option)) {
    commands.push_back(arguments.parse(option, [&](const std::string& /*last*/) { return split_words(line); }));
    if (commands.back().empty()) throw OptionError({option, cat("--", option, " is empty"), "expected a command"});
  }
  return commands;
}

JobOptions read_run_options(const Arguments& arguments) {
  JobOptions options = read_job_options(arguments);
  options.stages = read_commands(arguments, "stage");
  if (options.stages.empty()) options.stages.emplace_back();
  options.before = read_commands(arguments, "before");
  options.after = read_commands(arguments, "after");
  options.setup = read_commands(arguments, "setup");
  options.health_checks = read_commands(arguments, "health-check");
  options.setup_timeout = arguments.duration("setup-timeout", options.setup_timeout, 100ms);
  options.preflight.is_on = arguments.flag("preflight");
  options.preflight.timeout = arguments.duration("preflight-timeout", options.preflight.timeout, 1s);
  if (arguments.has("per-node")) options.per_node = arguments.flag("per-node");
  options.runs_users_command = true;
  if (arguments.flag("raw-args")) options.launcher_policy = LauncherPolicy::leave;
  if (arguments.flag("independent")) options.launcher_policy = LauncherPolicy::independent;
  options.uses_python_hook = !arguments.flag("no-python-hook");
  options.keeps_standbys = arguments.flag("standby");
  if (options.keeps_standbys && !options.uses_python_hook)
    throw OptionError({"standby", "--standby cannot go with --no-python-hook, since the hook holds the interpreters"});
  options.standby_imports = split(join(arguments.all("standby-import"), ","), ", ");
  if (!options.standby_imports.empty() && !options.keeps_standbys)
    throw OptionError({"standby-import", "--standby-import needs --standby", "", {"standby"}});
  options.stop_signal = read_stop_signal(arguments);
  return options;
}

// Such as "torch (default), jax or dask".
std::string framework_choices() {
  Strings names = frameworks::names();
  names.front() += " (default)";
  const std::string last = names.back();
  names.pop_back();
  return cat(join(names, ", "), " or ", last);
}

void check_run_options(const Arguments& arguments) {
  read_run_options(arguments);
  read_platform_options(arguments).require_place();
}

// MUSTER_OPT_PREFLIGHT in an image must not turn a job whose command has been forgotten into a success.
void run_only_preflight(const Arguments& arguments, JobOptions& options) {
  if (!options.preflight.is_on || !arguments.is_typed("preflight") || !options.before.empty() || !options.after.empty())
    throw usage_error("no command to run; expected `muster run [options] -- COMMAND [ARG...]`");
  if (!options.setup.empty() || !options.health_checks.empty())
    throw usage_error("--setup and --health-check do not run without a command; add `-- true`");
  options.preflight.is_all = true;
  options.stages = {{"true"}};  // A job has at least one stage, although this one ends before it.
}

// What is refused here would be refused again, which is what --final-status is for.
JobSetup set_up_job(const Arguments& arguments, JobOptions options, const Environment& env) {
  const int final_status = options.recovery.final_status;
  try {
    Topology topology = describe_replica(arguments, env, arguments.rest());
    for (Strings& stage : options.stages) stage.insert(stage.end(), topology.args.begin(), topology.args.end());
    if (options.stages.front().empty()) run_only_preflight(arguments, options);
    return {std::move(topology), std::move(options), env};
  } catch (const Error& error) {
    throw Error(final_status == 0 ? error.status() : final_status, error.what());
  }
}

int run_program(const Invocation& invocation) {
  const Arguments arguments = invocation.parse();
  const JobOptions options = read_run_options(arguments);
  const bool has_empty_command =
      !invocation.words.empty() && invocation.words.back() == "--" && arguments.rest().empty();
  if (options.preflight.is_on && has_empty_command && options.stages.front().empty())
    throw usage_error("no command follows --; to run only the preflight, leave that out");
  if (invocation.env.contains(channel::path_variable)) {
    throw input_error("this `muster run` was started by another, and would multiply the job; name it in the image's ",
                      "ENTRYPOINT or in the job's command, not in both");
  }
  block_supervised_signals();
  Environment env = invocation.env;
  end_with_caller(env);
  return launch(arguments, set_up_job(arguments, options, env));
}

}  // namespace

Subcommand run_command() {
  const Options own = {
      {"framework", "NAME", framework_choices(), true, frameworks::names()},
      {"stage", "'COMMAND'", "run stages in order across the cluster; repeatable; what follows -- is appended to each",
       true},
      {"before", "'COMMAND'", "run once for the whole job before the first stage, on one node; repeatable", true},
      {"after", "'COMMAND'", "likewise, after the last stage has succeeded", true},
      {"setup", "'COMMAND'", "run once on each node before the first stage, while the others wait; repeatable", true},
      {"health-check", "'COMMAND'",
       "run on each node before every attempt; a node where it fails is left out; repeatable", true},
      {"setup-timeout", "TIME", "how long a node's setup or health check may take (default 1h)", true},
      {"preflight", "", "test every GPU and link before each attempt, and leave bad nodes out; needs no command", true},
      {"preflight-timeout", "TIME", "after which one of those tests has hung (default 2m)", true},
      {"per-node", "", "the command starts its own workers, so run one copy on each node; implied by a launcher", true},
      {"independent", "", "the workers or nodes are meant to work apart, as in a sweep", true},
      {"no-python-hook", "", "leave PYTHONPATH alone; a hidden launcher is then refused, and not corrected", true},
      {"standby", "", "keep the next attempt's Python interpreters waiting, with their imports done", true},
      {"standby-import", "NAME", "a further package that is harmless to import ahead of time; repeatable", true},
      {"resume-stage", "", "a new attempt begins at the stage that was interrupted", true},
      {"stop-signal", "NAME", "what workers get when the job is stopped, such as USR1 (default: the one that came)",
       true},
  };
  return {"run",
          "Run a program as this replica's part of a distributed job",
          "[options] -- COMMAND [ARG...]",
          {"muster run -- python train.py --epochs 3", "muster run --framework mpi --procs-per-node 4 -- ./solver",
           "muster run --framework tensorflow --stage 'python pretrain.py' --stage 'python tune.py' -- --seed 1"},
          own + job_options() + platform_options(),
          run_program,
          {},
          check_run_options};
}

}  // namespace muster::cli
