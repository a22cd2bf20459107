#include "base/library.hpp"
#include "base/random.hpp"
#include "cli/commands.hpp"
#include "cli/job_command.hpp"
#include "cli/job_options.hpp"
#include "cli/platform_options.hpp"
#include "process/init.hpp"
#include "rehearsal/namespaces.hpp"
#include "rehearsal/rehearsal.hpp"

namespace muster::cli {
namespace {

EmulationOptions read_emulation_options(const Arguments& arguments) {
  EmulationOptions options{.log_level = read_log_level(arguments)};
  for (const std::string& text : arguments.all("fault"))
    options.faults.push_back(read_fault(text, arguments.flag("isolate")));
  return options;
}

std::string storage_folder(const Arguments& arguments, std::string_view fallback) {
  const std::string folder = arguments.text("output", fallback);
  return folder.empty() ? "" : Habits{}.locate(fs::absolute(folder).lexically_normal());
}

ClusterRequest read_request(const Arguments& arguments) {
  if (arguments.has("step")) throw usage_error("--step needs --job FILE");
  if (!arguments.has("platform"))
    throw usage_error("expected --job FILE, or --platform NAME; `muster plugins` lists the names");
  return {.platform = arguments.text("platform"),
          .job = {.nodes = arguments.integer("nodes", 1, 1, max_emulated_replicas),
                  .replicas_per_node = arguments.integer("replicas-per-node", 1, 1, max_emulated_replicas),
                  .ps = arguments.integer("ps", 0, 0, max_emulated_replicas),
                  .evaluators = arguments.integer("evaluators", 0, 0, max_emulated_replicas),
                  .distribution = arguments.text("distribution"),
                  .groups = {{.replicas = max_emulated_replicas,
                              .command = arguments.rest().empty() ? Strings{"muster", "inspect"} : arguments.rest()}}},
          .storage = storage_folder(arguments, ""),
          .outputs_in_storage = true,
          .isolated = arguments.flag("isolate")};
}

// How a script that is being rehearsed starts a job, from whichever folder it has gone to.
Strings emulator_for_scripts(const Arguments& arguments) {
  Strings words = {own_executable(), "emulate", "--output", storage_folder(arguments, "storage")};
  if (arguments.flag("isolate")) words.emplace_back("--isolate");
  for (const char* option : {"fault", "log-level", "platform"}) {
    for (const std::string& value : arguments.all(option)) words.push_back(cat("--", option, '=', value));
  }
  return words;
}

int rehearse_file(const Arguments& arguments, const Platforms& platforms, const EmulationOptions& emulation,
                  const Environment& env) {
  for (const char* option : {"nodes", "ps", "evaluators", "distribution", "replicas-per-node"}) {
    if (arguments.has(option)) throw usage_error("--", option, " cannot go with --job: the file gives the job's shape");
  }
  constexpr std::uint64_t most_job_ids = 10'000'000;
  const RehearsalOptions options{
      .rehearsal = {.storage = storage_folder(arguments, "storage"),
                    .entrypoint = arguments.rest(),
                    .isolated = arguments.flag("isolate"),
                    .job_id = cat(random_number() % most_job_ids + 1),
                    .emulator = emulator_for_scripts(arguments)},
      .emulation = emulation,
      .read_command = read_job_command,
      .step = arguments.text("step"),
      .max_trials = arguments.integer("max-trials", max_rehearsed_trials, 1, max_rehearsed_trials)};
  const auto [status, ranking] =
      rehearse(platforms, JobSource(platforms, arguments.text("job"), arguments.text("platform")), options, env);
  print(Redactor(env)(ranking));
  return status;
}

int emulate(const Invocation& invocation) {
  const Arguments arguments = invocation.parse();
  const EmulationOptions emulation = read_emulation_options(arguments);
  block_supervised_signals();
  if (arguments.flag("isolate")) enter_user_namespace();

  Environment env = invocation.env;
  end_with_caller(env);

  // The replicas need the plugin that emulates them, wherever they work.
  Strings folders = plugin_folders(arguments);
  const Platforms platforms(folders);
  for (std::string& folder : folders) folder = fs::absolute(folder);
  if (!folders.empty()) env["MUSTER_OPT_PLUGIN_DIR"] = join(folders, ":");
  if (arguments.has("job")) return rehearse_file(arguments, platforms, emulation, env);
  return run_emulation(build_cluster(platforms, read_request(arguments), env), emulation, env);
}

}  // namespace

Subcommand emulate_command() {
  const Options own = {
      {"job", "FILE", "the file that you would submit; a COMMAND then stands in for the image's entrypoint"},
      {"step", "NAME", "run only this step of the file's pipeline"},
      {"platform", "NAME", "the platform to imitate (see `muster plugins`)"},
      {"nodes", "N", "the trainers' nodes (default 1)"},
      {"ps", "N", "parameter servers"},
      {"evaluators", "N", "evaluators"},
      {.name = "distribution",
       .value = "NAME",
       .help = "mpi, pytorch or tensorflow, where the platform has the choice",
       .choices = {"mpi", "pytorch", "tensorflow"}},
      {"replicas-per-node", "N", "processes that the platform starts on each node (default 1)"},
      {"output", "DIR", "a folder that stands in for cloud storage (with --job, by default `storage`)"},
      {"isolate", "", "give each node its own network, host name, /dev/shm and process tree"},
      {"fault", "KIND:NODE@WHEN[+BACK]",
       "kill, gone, preempt, freeze, late, absent; isolated also partition, late-dns. WHEN is a time, or /REGEX/ for "
       "the first line of output that matches. BACK is the time until the node returns; repeatable"},
      {"max-trials", "N", "run only the first trials of a tuning job"},
      log_level_option(),
  };
  return {"emulate",
          "Run a platform's job on this machine, each replica in its platform's environment",
          "(--platform NAME --nodes N | --job FILE) [options] [-- COMMAND [ARG...]]",
          {"muster emulate --platform vertex --nodes 2 -- muster run -- python train.py",
           "muster emulate --job job.yaml --isolate",
           "muster emulate --platform azureml --distribution mpi --nodes 2 --replicas-per-node 2 -- muster inspect",
           "muster emulate --platform vertex --nodes 2 --fault preempt:1@10s -- muster run -- python train.py"},
          own + plugin_options(),
          emulate};
}

}  // namespace muster::cli
