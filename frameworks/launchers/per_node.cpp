#include "frameworks/launchers/per_node.hpp"

#include "frameworks/launchers/known.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

// People's scripts read these, with WORLD_SIZE and RANK counting nodes, as they do on Azure ML and Kubeflow.
void set_node_variables(Environment& env, const LauncherCluster& cluster) {
  env["MASTER_ADDR"] = cluster.address;
  env["MASTER_PORT"] = cat(cluster.port);
  for (const char* name : {"NNODES", "WORLD_SIZE"}) env[name] = cat(cluster.nodes());
  for (const char* name : {"NODE_RANK", "RANK"}) env[name] = cat(cluster.node);
  set_torchrun_cluster(env, cluster);
  const bool has_count = parse_integer(value_of(env, "NPROC_PER_NODE")).has_value();
  if (cluster.is_count_binding || !has_count) env["NPROC_PER_NODE"] = env.at("PET_NPROC_PER_NODE");
}

// A plain step that finds RANK takes itself for one of torchrun's workers, and looks for LOCAL_RANK. On one node it can
// be spared that, unless the command is known to want the two.
void withhold_rank(const PlanInput& input, Environment& env) {
  const Stage& stage = input.stage;
  if (input.roster.node_count() > 1 || stage.is_per_node_by_choice || stage.facts.needs_rank) return;
  for (const char* name : {"RANK", "WORLD_SIZE"}) {
    if (!input.inherited.contains(name)) env.erase(name);
  }
}

void refuse_if_multiplied(const PlanInput& input) {
  const Roster& roster = input.roster;
  const std::optional<Launcher>& launcher = input.stage.facts.launcher;
  std::string advice = "leave out --per-node";
  if (launcher) {
    advice = cat("take `", launcher->name, "` and its options out of the command, and use --framework ",
                 launcher->spans_nodes() ? "torch" : "mpi", ", which gives the script what it needs");
  }
  if (std::ssize(roster.trainers) > roster.node_count()) {
    const std::string& setting = input.topology.habits.replicas_setting;
    throw input_error(
        "the command is a launcher, and the platform has already started several replicas on a node; set ",
        setting.empty() ? "the replicas per node" : setting, " to 1, or ", advice);
  }
  if (launcher && !launcher->spans_nodes() && roster.node_count() > 1)
    throw input_error(launcher->name, " would run a separate job on each of the ", roster.node_count(), " nodes; ",
                      advice);
}

// A launcher's configuration file may be out of our sight, as behind a wrapper that changes the folder. The start-up
// hook then corrects the launcher where it runs.
bool can_correct_now(const Launcher& launcher, const Launch& launch) {
  if (launcher.arguments_at == 0) return false;
  try {
    std::ignore = launcher.claim_of(launch.argv, launch.env);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Correction correct_launcher(const Launcher& launcher, const Strings& command, Environment env,
                            const LauncherCluster& cluster) {
  // Its workers would inherit a rank that is not theirs.
  for (const char* name : {"MUSTER_RANK", "MUSTER_WORLD_SIZE", "MUSTER_LOCAL_RANK", "MUSTER_LOCAL_SIZE", "LOCAL_RANK"})
    env.erase(name);
  set_node_variables(env, cluster);
  env[launcher_variable] = launcher_is_settled;

  const LauncherClaim claim = launcher.claim_of(command, env);
  const bool is_right_for_one_node = cluster.nodes() == 1 && claim.nodes == 1 && claim.node <= 0;
  const bool has_right_count = !cluster.is_count_binding || claim.procs == cluster.procs();
  if (is_right_for_one_node && has_right_count) return {.arguments = command, .env = std::move(env)};

  Correction correction = launcher.correct(launcher.arguments_in(command), env, cluster);
  const auto own_arguments = command.begin() + static_cast<std::ptrdiff_t>(launcher.arguments_at);
  correction.arguments.insert(correction.arguments.begin(), command.begin(), own_arguments);
  return correction;
}

std::string describe_changes(const Launcher& launcher, const Strings& changes) {
  return cat("gives ", launcher.name, " the job's cluster: ", join(changes, "; "));
}

Plan per_node_plan(const PlanInput& input) {
  const bool is_independent = input.launcher_policy == LauncherPolicy::independent;
  if (!is_independent) refuse_if_multiplied(input);
  const LauncherCluster cluster = input.launcher_cluster();
  Launch launch{.name = cat("node ", cluster.node), .argv = input.stage.command, .env = worker_environment(input)};
  // Only the launcher knows how many workers will share the cores.
  if (!input.inherited.contains("OMP_NUM_THREADS")) launch.env.erase("OMP_NUM_THREADS");

  // mpirun's ranks would inherit RANK and WORLD_SIZE, and many libraries believe those before MPI's own.
  const std::optional<Launcher>& launcher = input.stage.facts.launcher;
  if (launcher && !launcher->spans_nodes()) return {.launches = {launch}};

  set_node_variables(launch.env, cluster);
  withhold_rank(input, launch.env);
  if (is_independent) unset_torchrun_cluster(launch.env);
  if (!launcher || input.launcher_policy != LauncherPolicy::correct || !can_correct_now(*launcher, launch))
    return {.launches = {launch}};

  Correction correction = correct_launcher(*launcher, launch.argv, launch.env, cluster);
  launch.argv = std::move(correction.arguments);
  launch.env = std::move(correction.env);
  Plan plan{.launches = {launch}, .files = std::move(correction.files)};
  if (!correction.changes.empty()) plan.notes.push_back(describe_changes(*launcher, correction.changes));
  return plan;
}

}  // namespace muster::frameworks
