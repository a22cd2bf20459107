#include <fcntl.h>

#include <numeric>

#include "base/format.hpp"
#include "base/library.hpp"
#include "base/random.hpp"
#include "io/network.hpp"
#include "job/job.hpp"
#include "job/recovery_checks.hpp"
#include "job/resumption.hpp"
#include "process/gpus.hpp"
#include "process/mpi_parameters.hpp"
#include "process/nccl_conf.hpp"
#include "process/resources.hpp"
#include "rendezvous/munge.hpp"
#include "standby/standbys.hpp"
#include "topology/event_file.hpp"

namespace muster {
namespace {

// The platform's SIGKILL must not come before ours, or the report would be lost.
Duration default_grace(const Habits& habits) { return Duration(std::chrono::seconds(habits.grace_seconds)) * 9 / 10; }

// The workers get neither the variable, nor a descriptor that it names.
std::string take_event_file(Environment& env) {
  std::string files = value_of(env, event_file_variable);
  env.erase(event_file_variable);
  for (const fs::path file : split(files, "\n")) {
    const std::optional<std::int64_t> descriptor = parse_integer(file.filename().native());
    if (descriptor && file.parent_path() == "/proc/self/fd")
      ::fcntl(static_cast<int>(*descriptor), F_SETFD, FD_CLOEXEC);
  }
  return files;
}

int cpus_after_widening(const Environment& env) {
  widen_launcher_affinity(env);
  return usable_cpus();
}

// Asking costs as much as starting Python, so a command that shows no sign of it is left alone.
std::optional<PythonInstall> python_of(const Strings& command, const ProgramKnowledge& programs,
                                       const Environment& env) {
  const fs::path program = command.front();
  if (is_python(program)) return PythonInstall::first_of({program}, env);
  const std::string line = join(command, " ") + ' ';
  if (!contains(line, "python") && !contains(line, ".py ")) return std::nullopt;
  // A launcher that is itself written in Python is installed beside its interpreter.
  const std::optional<Launcher> launcher = programs.recognise_launcher(command);
  const fs::path folder = launcher && launcher->spans_nodes() ? program.parent_path() : "";
  return PythonInstall::first_of({folder / "python", "python3"}, env);
}

// A process opens only the first of several MIG slices, and NCCL cannot join them.
int workers_for_devices(const JobSetup& setup) {
  if (!mig_slices(setup.env).empty()) return 1;
  if (setup.gpus == 0 && setup.options.runs_users_command) return std::max(count_amd_gpus(setup.env), 1);
  return std::max(setup.gpus, 1);
}

int asked_workers(const JobSetup& setup) {
  return setup.options.procs_per_node > 0 ? setup.options.procs_per_node : setup.topology.workers;
}

int procs_of(const JobSetup& setup) {
  return asked_workers(setup) > 0 ? asked_workers(setup) : workers_for_devices(setup);
}

bool has_node_to_itself(const JobSetup& setup) { return setup.topology.node && setup.topology.node->local_count == 1; }

// Each task's output may have been given a file of its own.
bool shares_log(const Scheduler& scheduler) {
  std::error_code unknown;
  return scheduler.shares_log && !fs::is_regular_file("/proc/self/fd/2", unknown);
}

Recovery recovery_of(const JobSetup& setup, int nodes) {
  Recovery recovery = setup.options.recovery;
  if (recovery.min_nodes == 0) recovery.min_nodes = std::clamp(nodes - recovery.spares, 0, setup.topology.min_nodes);
  const Scheduler& scheduler = setup.topology.habits.scheduler;
  if (scheduler.may_requeue_command.empty() || scheduler.requeue_command.empty()) recovery.requeues = false;
  return recovery;
}

// A framework with a driver or with servers decides for itself what runs on each node, unless the command is plainly
// a launcher.
Stage read_stage(const Strings& command, const JobSetup& setup) {
  const JobOptions& options = setup.options;
  Stage stage{.command = command};
  if (!options.runs_users_command) return stage;
  stage.facts = options.programs.read_command(command, "");
  if (setup.topology.habits.scheduler.may_signal_every_process)
    stage.shield = shield_for(stage.facts, options.stop_signal);
  std::optional<Launcher>& launcher = stage.facts.launcher;
  const Framework& framework = options.framework;
  const bool has_own_layout = framework.has_driver || framework.uses_servers;
  if (options.per_node == false || (has_own_layout && launcher && launcher->arguments_at == 0)) launcher.reset();
  // Where a node has one worker, a task runner runs once anyway, and its recipe keeps that worker's variables.
  const bool would_multiply = framework.has_launchers && has_node_to_itself(setup) && procs_of(setup) > 1;
  const bool is_for_task_runner = !stage.facts.task_runner.empty() && would_multiply && !options.per_node &&
                                  options.launcher_policy != LauncherPolicy::independent;
  stage.is_per_node_by_choice = options.per_node == true && !has_own_layout;
  stage.is_per_node = launcher || is_for_task_runner || stage.is_per_node_by_choice;
  return stage;
}

// Arguments may differ between the nodes of one job, as a rank that is passed by hand does.
void identify_by_program(const JobOptions& options, message::Hello& hello) {
  Strings names;
  Strings arguments;
  for (const Strings& command : options.stages) {
    const Strings program = options.programs.find_program(command);
    names.push_back(excerpt(fs::path(program.front()).filename().native()));
    arguments.insert(arguments.end(), program.begin() + 1, program.end());
  }
  hello.terms.program = join(names, " and ");
  hello.arguments = std::hash<std::string>()(join(arguments, " "));
}

std::uint64_t fingerprint_of_cores() { return std::hash<std::string>()(join(allowed_cpus(), ",")); }

Offer make_offer(const JobSetup& setup) {
  Offer offer{.replica = setup.topology.replica,
              .node = setup.topology.node.value_or(NodePlace{}).index,
              .procs = procs_of(setup),
              .gpus = setup.gpus,
              .cores = fingerprint_of_cores()};
  const bool starts_workers = has_node_to_itself(setup) && !std::ranges::all_of(setup.stages, &Stage::is_per_node);
  if (starts_workers && (asked_workers(setup) > 0 || setup.options.framework.worker_per_gpu))
    offer.workers = offer.procs;
  return offer;
}

// Replicas that share a node each have one GPU. They may all see all of them, or each only its own.
std::vector<int> gpus_to_probe(const JobSetup& setup) {
  if (setup.gpus == 0) return {};
  const NodePlace place = setup.topology.node.value_or(NodePlace{});
  if (place.local_count > 1) {
    const bool shares_anothers = setup.gpus > 1 && place.local_index >= setup.gpus && !setup.topology.device;
    return shares_anothers ? std::vector<int>{} : std::vector{place.local_index};
  }
  std::vector<int> gpus(workers_for_devices(setup));
  std::iota(gpus.begin(), gpus.end(), 0);
  return gpus;
}

// A --setup or a --before may yet fetch or change the scripts.
void list_scripts(JobSetup& setup) {
  if (!setup.options.setup.empty() || !setup.options.before.empty()) return;
  std::map<std::string, std::uint64_t> scripts;
  for (const Stage& stage : setup.stages) scripts.insert(stage.facts.scripts.begin(), stage.facts.scripts.end());
  for (const auto& [path, hash] : scripts)
    setup.hello.software.push_back({.name = printable(path), .version = cat(hash), .is_script = true});
}

std::vector<Stage> steps_of(const std::vector<Strings>& commands, const std::string& name) {
  std::vector<Stage> steps;
  for (const Strings& command : commands)
    steps.push_back({.command = command, .step_name = commands.size() > 1 ? cat(name, ' ', steps.size() + 1) : name});
  return steps;
}

void add_steps(JobSetup& setup) {
  std::vector<Stage> all = steps_of(setup.options.before, "before");
  std::ranges::move(setup.stages, std::back_inserter(all));
  std::ranges::move(steps_of(setup.options.after, "after"), std::back_inserter(all));
  setup.stages = std::move(all);
}

void run_quick_checks(JobSetup& setup) {
  const Framework& framework = setup.options.framework;
  const Strings& command = setup.options.stages.front();
  const int local_workers = setup.hello.offer.workers * setup.topology.node.value_or(NodePlace{}).local_count;
  // Only then is it certain what the job runs on: a script may activate another Python, and --setup may install more.
  const bool names_python = is_python(command.front()) && setup.options.setup.empty() && setup.options.before.empty();
  const CheckupInput input{.env = setup.env,
                           .topology = setup.topology,
                           .python = python_of(command, setup.options.programs, setup.env),
                           .gpus = setup.gpus,
                           .wants_gpus = setup.options.uses_gpus,
                           .shares_memory = local_workers > 1 || setup.gpus > 1,
                           .certain_framework = names_python ? framework.name : ""};
  Checkup checkup = run_checkup(input, setup.options.programs.checks);
  setup.findings = std::move(checkup.findings);
  checkup.versions["muster"] = MUSTER_VERSION;
  for (const auto& [name, version] : checkup.versions) {
    // NCCL refuses ranks of another version.
    const bool must_match = name == "nccl" && names_python && setup.gpus > 0;
    setup.hello.software.push_back({name, version, must_match});
  }
}

}  // namespace

JobSetup::JobSetup(Topology described, JobOptions chosen, Environment inherited)
    : topology(std::move(described)),
      options(std::move(chosen)),
      env(std::move(inherited)),
      event_file(take_event_file(env)),
      cpus(cpus_after_widening(env)),
      gpus(options.uses_gpus ? static_cast<int>(visible_gpus(env).size()) : 0) {
  if (!options.log_dir.empty()) topology.dirs.logs = topology.habits.locate(options.log_dir);
  if (!options.checkpoint_dir.empty()) topology.dirs.checkpoint = topology.habits.locate(options.checkpoint_dir);
  // A worker may change its working folder.
  for (std::string* folder : {&topology.dirs.model, &topology.dirs.checkpoint, &topology.dirs.logs}) {
    if (!folder->empty() && !contains(*folder, "://")) *folder = fs::absolute(*folder);
  }
  if (options.keeps_rank_logs && log_folder().empty())
    throw usage_error("--rank-logs needs a log folder on this machine, and the platform gives none; pass --log-dir");
  const Framework& framework = options.framework;
  const int servers = framework.uses_servers ? topology.counts.ps : 0;
  const int nodes = topology.node ? topology.node->count : topology.counts.trainer;
  identity.token = value_of(env, handshake::token_variable);
  policy = {.join_timeout = options.join_timeout,
            .peer_timeout = options.peer_timeout,
            .hang_timeout = options.hang_timeout.value_or(0s),
            // The ranks of jobs that work apart cannot be held against each other.
            .ends_deadlocks = !options.hang_timeout && options.launcher_policy != LauncherPolicy::independent,
            .has_progress_pattern = options.progress.has_value(),
            .grace = options.grace.value_or(default_grace(topology.habits)),
            .max_restarts = options.max_restarts,
            .replicas_return = topology.habits.replicas_return,
            .leader_decides = framework.has_driver || servers > 0,
            .hosts_mpi = framework.uses_mpi,
            .has_health_check = !options.health_checks.empty(),
            .nodes = nodes,
            .recovery = recovery_of(*this, nodes),
            .preflight = options.preflight,
            .steps_before = static_cast<int>(options.before.size()),
            .first_step_after = static_cast<int>(options.before.size() + options.stages.size()),
            .declared = topology.counts,
            .has_token = !identity.token.empty(),
            .shares_log = shares_log(topology.habits.scheduler)};
  check_recovery(policy);
  hello.terms = {.job_id = topology.job_id,
                 .trial = topology.trial,
                 .trainers = topology.counts.trainer,
                 .servers = servers,
                 .stages = policy.first_step_after + static_cast<int>(options.after.size()),
                 .has_setup = !options.setup.empty() || policy.has_health_check,
                 .framework = framework.name,
                 .framework_ports = static_cast<int>(framework.ports.size())};
  if (topology.job_id.empty() && !policy.has_token) identify_by_program(options, hello);
  hello.replicas_on_node = topology.node.value_or(NodePlace{}).local_count;
  hello.host = topology.host_name.empty() ? host_name() : topology.host_name;
  hello.incarnation = random_number();
}

void JobSetup::examine() {
  mpi_parameters = open_mpi_parameters(env);
  for (const Strings& command : options.stages) stages.push_back(read_stage(command, *this));
  if (options.keeps_standbys) {
    for (Stage& stage : stages) stage.standby_obstacle = standby_obstacle_of(stage, options.framework);
  }
  if (options.per_node == true && !stages.front().is_per_node)
    topology.notes.push_back(
        cat("--per-node has no effect, since ", options.framework.name, " decides what runs on each node"));
  hello.offer = make_offer(*this);
  hello.gpus_to_probe = gpus_to_probe(*this);
  run_quick_checks(*this);
  list_scripts(*this);
  add_steps(*this);
  const bool needs_munge = topology.habits.scheduler.has_munge && !policy.has_token && topology.counts != Counts{};
  if (needs_munge) identity.authority = open_munge();
  policy.has_proved_peers = policy.has_token || identity.authority != nullptr;
  if (!topology.replica.is_leader()) return;
  std::ranges::copy(recovery_findings(*this), std::back_inserter(findings));
  resume_count_of_attempts(*this);
  plan_requeue(*this);
}

Redactor JobSetup::redactor() const {
  Redactor redact(env, topology.parameters);
  for (const auto* commands :
       {&options.stages, &options.before, &options.after, &options.setup, &options.health_checks}) {
    for (const Strings& command : *commands) redact.learn_arguments(command);
  }
  return redact;
}

// A second is left for the last output of workers that have used up their grace period.
Duration JobSetup::time_after_signal() const { return std::max(policy.grace, default_grace(topology.habits)) + 1s; }

fs::path JobSetup::log_folder() const { return contains(topology.dirs.logs, "://") ? "" : topology.dirs.logs; }

fs::path JobSetup::events_folder() const {
  const std::string& results = options.results_dir.empty() ? topology.dirs.model : options.results_dir;
  return topology.dirs.logs.empty() ? fs::path(results) / "logs" : fs::path(topology.dirs.logs);
}

PlanInput JobSetup::plan_input(const Roster& roster, const fs::path& scratch) const {
  const Member* member = roster.find(topology.replica);
  return {.framework = options.framework,
          .programs = options.programs,
          .topology = topology,
          .roster = roster,
          .inherited = env,
          .stage = stages.at(roster.round.stage),
          .procs_per_node = asked_workers(*this),
          .is_count_binding = options.procs_per_node > 0,
          .launcher_policy = options.launcher_policy,
          .max_restarts = options.max_restarts,
          .cpus = cpus,
          .gpus = gpus,
          .interface = member == nullptr ? "" : interface_with(member->address),
          .nccl_conf_sets_interface = nccl_conf_sets("NCCL_SOCKET_IFNAME", env),
          .mpi_parameters = mpi_parameters,
          .hook_folder = options.uses_python_hook ? (install_prefix() / python_hook_folder).native() : "",
          .scratch = scratch,
          .workers_folder = workers_folder};
}

}  // namespace muster
