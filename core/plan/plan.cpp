#include "plan/plan.hpp"

#include "base/format.hpp"
#include "plan/framework.hpp"

namespace muster {
namespace {

void warn_of_gpu_use(const PlanInput& input, Plan& plan) {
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

int workers_to_offer(const Framework& framework, const Topology& topology, const std::vector<Strings>& stages,
                     int procs_per_node, int gpus) {
  const bool has_node_to_itself = topology.node && topology.node->local_count == 1;
  const auto is_launcher = [&](const Strings& command) { return framework.find_launcher(command).has_value(); };
  if (!has_node_to_itself || std::ranges::all_of(stages, is_launcher)) return 1;
  if (procs_per_node > 0) return procs_per_node;
  return framework.worker_per_gpu ? std::max(gpus, 1) : 1;
}

Plan make_plan(const PlanInput& input) {
  const Framework& framework = input.framework;
  const Role role = input.topology.replica.role;
  if (role == Role::ps) return framework.uses_servers ? framework.plan(input) : Plan{};
  if (role == Role::evaluator) return framework.plan_outside_roster(input);
  if (const auto launcher = framework.find_launcher(input.command)) return launcher->plan(input);

  Plan plan = framework.plan(input);
  // Only a node's first replica warns, so that each warning comes once.
  if (input.member()->first_local_rank == 0) {
    warn_of_gpu_use(input, plan);
    warn_of_ignored_count(input, plan);
  }
  return plan;
}

}  // namespace muster
