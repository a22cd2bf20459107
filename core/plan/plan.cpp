#include "plan/plan.hpp"

#include "base/format.hpp"
#include "plan/framework.hpp"

namespace muster {
namespace {

void warn_of_gpu_use(const PlanInput& input, Plan& plan) {
  // Where the platform chooses each replica's device, a replica sees only its own.
  if (input.topology.device) return;
  const int workers = input.local_size();
  const std::string counts =
      cat("this node has ", count_of(workers, "worker"), " and ", count_of(input.gpus, "visible GPU"));
  if (input.gpus > 0 && workers > input.gpus)
    plan.warnings.push_back(counts + ", so workers will share a GPU; NCCL will refuse that");

  // A node's only worker may well drive all of its GPUs.
  const bool all_used = input.framework.divides_gpus ? input.gpus % workers == 0 : workers == 1;
  if (input.framework.worker_per_gpu && workers < input.gpus && !all_used)
    plan.warnings.push_back(counts + ", so some GPUs may stay idle");
}

void warn_of_ignored_count(const PlanInput& input, Plan& plan) {
  if (input.procs_per_node == 0 || input.procs_per_node == input.local_size()) return;
  plan.warnings.push_back(cat("--procs-per-node ", input.procs_per_node, " has no effect: the platform started ",
                              input.local_size(), " replicas on this node, and each runs one worker"));
}

// A command that runs by itself has the node's cores to itself.
Environment environment_of_node(const PlanInput& input) {
  Environment env = input.programs.plain_environment(input);
  if (!input.inherited.contains("OMP_NUM_THREADS")) env["OMP_NUM_THREADS"] = cat(input.cpus);
  return env;
}

Plan plan_of_step(const PlanInput& input) {
  if (!input.roster.is_head(input.topology.replica)) return {};
  Launch launch{.name = input.stage.step_name, .argv = input.stage.command, .env = environment_of_node(input)};
  launch.is_step = true;
  return {.launches = {std::move(launch)}};
}

Plan plan_of_role(const PlanInput& input) {
  if (input.stage.is_step()) return plan_of_step(input);
  const Framework& framework = input.framework;
  const Role role = input.topology.replica.role;
  if (role == Role::ps) return framework.uses_servers ? framework.plan(input) : Plan{};
  if (role == Role::evaluator) return framework.plan_outside_roster(input);
  if (input.stage.is_per_node) return input.programs.plan_per_node(input);

  Plan plan = framework.plan(input);
  // Only a node's first replica warns, so that each warning comes once.
  if (input.member()->first_local_rank == 0) {
    warn_of_gpu_use(input, plan);
    warn_of_ignored_count(input, plan);
  }
  return plan;
}

}  // namespace

int PlanInput::local_size() const { return topology.replica.is_trainer() ? roster.node_sizes.at(member()->node) : 1; }

Endpoint PlanInput::endpoint(const Member& of, std::string_view port_name) const {
  const auto name = std::ranges::find(framework.ports, port_name);
  if (name == framework.ports.end()) throw failure(framework.name, " has not asked for a port named ", port_name);
  return {of.address, of.ports.at(name - framework.ports.begin())};
}

Endpoint PlanInput::worker_endpoint(const Member& of, int worker) const {
  return {of.address, of.ports.at(framework.ports.size() + worker)};
}

int PlanInput::threads() const {
  const int sharers = topology.replica.is_trainer() ? roster.workers_on_cores_of(*member()) : 1;
  return std::max(1, cpus / sharers);
}

LauncherCluster PlanInput::launcher_cluster() const {
  LauncherCluster cluster{.node = member()->node,
                          .procs_by_node = std::vector<int>(roster.node_count()),
                          .is_count_binding = is_count_binding,
                          .gpus = gpus,
                          .address = roster.head().address,
                          .port = roster.head().ports.front(),
                          .own_address = member()->address,
                          .scratch = scratch};
  for (const Member& trainer : roster.trainers) cluster.procs_by_node.at(trainer.node) = trainer.procs;
  return cluster;
}

std::vector<Launch> plan_for_node(const PlanInput& input, Launch::Kind kind, const std::vector<Strings>& commands) {
  const Replica replica = input.topology.replica;
  const bool runs_nothing = replica.role == Role::ps && !input.framework.uses_servers;
  if (runs_nothing || (replica.is_trainer() && input.member()->first_local_rank > 0)) return {};
  const Environment env = environment_of_node(input);
  std::vector<Launch> launches;
  for (const Strings& command : commands) {
    std::string name = kind == Launch::Kind::setup ? "setup" : "health check";
    if (commands.size() > 1) name += cat(' ', launches.size() + 1);
    launches.push_back({.kind = kind, .name = name, .argv = command, .env = env});
  }
  return launches;
}

Plan make_plan(const PlanInput& input) {
  Plan plan = plan_of_role(input);
  const Shield& shield = input.stage.shield;
  for (Launch& launch : plan.launches) {
    if (launch.kind != Launch::Kind::worker) continue;
    launch.ignored_signals = shield.ignored_signals;
    launch.env.insert(shield.variables.begin(), shield.variables.end());
  }
  return plan;
}

}  // namespace muster
