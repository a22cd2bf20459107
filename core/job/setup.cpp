#include "base/random.hpp"
#include "io/network.hpp"
#include "job/job.hpp"
#include "process/gpus.hpp"
#include "process/nccl_conf.hpp"
#include "process/resources.hpp"

namespace muster {
namespace {

// The platform's SIGKILL must not come before ours, or the report would be lost.
Duration default_grace(const Habits& habits) { return Duration(std::chrono::seconds(habits.grace_seconds)) * 9 / 10; }

int cpus_after_widening(const Environment& env) {
  widen_launcher_affinity(env);
  return usable_cpus();
}

bool is_python(const std::string& program) { return fs::path(program).filename().native().starts_with("python"); }

// Asking costs as much as starting Python, so a command that shows no sign of it is left alone.
std::optional<PythonInstall> python_of(const Strings& command, const Framework& framework, const Environment& env) {
  const fs::path program = command.front();
  if (is_python(program)) return PythonInstall::first_of({program}, env);
  const std::string line = join(command, " ") + ' ';
  if (!contains(line, "python") && !contains(line, ".py ")) return std::nullopt;
  // A launcher that is itself written in Python is installed beside its interpreter.
  const std::optional<Launcher> launcher = framework.find_launcher({program});
  const fs::path folder = launcher && !launcher->starts_mpi ? program.parent_path() : "";
  return PythonInstall::first_of({folder / "python", "python3"}, env);
}

void examine(JobSetup& setup) {
  const Framework& framework = setup.options.framework;
  const Strings& command = setup.options.stages.front();
  const int local_workers = setup.hello.offer.workers * setup.topology.node.value_or(NodePlace{}).local_count;
  // Only then is it certain which Python runs the job: a script may activate another.
  const bool names_python = is_python(command.front());
  const CheckupInput input{.env = setup.env,
                           .topology = setup.topology,
                           .python = python_of(command, framework, setup.env),
                           .gpus = setup.gpus,
                           .wants_gpus = setup.options.uses_gpus,
                           .shares_memory = local_workers > 1 || setup.gpus > 1,
                           .certain_framework = names_python ? framework.name : ""};
  Checkup checkup = run_checkup(input, framework.checks);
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
      cpus(cpus_after_widening(env)),
      gpus(options.uses_gpus ? static_cast<int>(visible_gpus(env).size()) : 0) {
  if (!options.log_dir.empty()) topology.dirs.logs = topology.habits.locate(options.log_dir);
  // A worker may change its working folder.
  for (std::string* folder : {&topology.dirs.model, &topology.dirs.checkpoint, &topology.dirs.logs}) {
    if (!folder->empty() && !contains(*folder, "://")) *folder = fs::absolute(*folder);
  }
  if (options.procs_per_node == 0) options.procs_per_node = topology.workers;
  const Framework& framework = options.framework;
  const int servers = framework.uses_servers ? topology.counts.ps : 0;
  policy = {.join_timeout = options.join_timeout,
            .peer_timeout = options.peer_timeout,
            .hang_timeout = options.hang_timeout,
            .grace = options.grace.value_or(default_grace(topology.habits)),
            .max_restarts = options.max_restarts,
            .replicas_return = topology.habits.replicas_return,
            .leader_decides = framework.has_driver || servers > 0};
  hello.terms = {.job_id = topology.job_id,
                 .trial = topology.trial,
                 .trainers = topology.counts.trainer,
                 .servers = servers,
                 .stages = static_cast<int>(options.stages.size()),
                 .framework = framework.name,
                 .framework_ports = static_cast<int>(framework.ports.size())};
  hello.offer = {.replica = topology.replica,
                 .node = topology.node.value_or(NodePlace{}).index,
                 .workers = workers_to_offer(framework, topology, options.stages, options.procs_per_node, gpus),
                 .gpus = gpus};
  hello.host = host_name();
  hello.incarnation = random_number();
  examine(*this);
}

fs::path JobSetup::events_folder() const {
  const std::string& results = options.results_dir.empty() ? topology.dirs.model : options.results_dir;
  const fs::path folder = topology.dirs.logs.empty() ? fs::path(results) / "logs" : fs::path(topology.dirs.logs);
  return contains(folder.native(), "://") ? "" : folder;
}

PlanInput JobSetup::plan_input(const Roster& roster) const {
  const Member* member = roster.find(topology.replica);
  return {.framework = options.framework,
          .topology = topology,
          .roster = roster,
          .inherited = env,
          .command = options.stages.at(roster.round.stage),
          .procs_per_node = options.procs_per_node,
          .max_restarts = options.max_restarts,
          .cpus = cpus,
          .gpus = gpus,
          .interface = member == nullptr ? "" : interface_with(member->address),
          .nccl_conf_sets_interface = nccl_conf_sets("NCCL_SOCKET_IFNAME", env)};
}

}  // namespace muster
