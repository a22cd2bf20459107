#include "frameworks/plan.hpp"

#include <array>

#include "base/format.hpp"
#include "frameworks/variables.hpp"

namespace muster {
namespace {

constexpr std::array<Framework, 6> known = {{
    {.name = "torch", .plan = frameworks::plain_plan},
    {.name = "tensorflow", .plan = frameworks::tensorflow_plan, .worker_per_gpu = false, .uses_servers = true},
    {.name = "jax", .plan = frameworks::jax_plan, .divides_gpus = true},
    {.name = "mpi", .plan = frameworks::mpi_plan, .uses_mpi = true},
    {.name = "horovod", .plan = frameworks::mpi_plan, .uses_mpi = true},
    {.name = "dask", .plan = frameworks::dask_plan, .worker_per_gpu = false, .has_driver = true},
}};

void warn_of_gpu_use(const Framework& framework, const Situation& situation, Plan& plan) {
  const int workers = situation.local_size();
  const std::string counts =
      cat("this node has ", count_of(workers, "worker"), " and ", count_of(situation.gpus, "visible GPU"));
  if (situation.gpus > 0 && workers > situation.gpus)
    plan.warnings.push_back(counts + ", so workers will share a GPU; NCCL will refuse that");
  const bool all_used = framework.divides_gpus ? situation.gpus % workers == 0 : workers == 1;
  if (framework.worker_per_gpu && workers < situation.gpus && !all_used)
    plan.warnings.push_back(counts + ", so some GPUs may stay idle");
}

}  // namespace

const Member* Situation::member() const {
  const auto& [role, index] = topology.replica;
  if (role == Role::trainer) return &roster.trainers.at(index);
  return role == Role::ps && index < std::ssize(roster.servers) ? &roster.servers[index] : nullptr;
}

int Situation::local_size() const { return topology.replica.is_trainer() ? roster.node_sizes.at(member()->node) : 1; }

const Framework& framework_named(std::string_view name) {
  Strings names;
  for (const Framework& framework : known) {
    if (framework.name == name) return framework;
    names.emplace_back(framework.name);
  }
  throw usage_error("--framework is ", excerpt(name), "; expected one of ", join(names, ", "));
}

int workers_to_offer(const Framework& framework, const Topology& topology, const std::vector<Strings>& stages,
                     int procs_per_node, int gpus) {
  const auto fans_out_itself = [](const Strings& command) { return !frameworks::launcher_in(command).empty(); };
  if (!topology.node || topology.node->local_count > 1 || std::ranges::all_of(stages, fans_out_itself)) return 1;
  if (procs_per_node > 0) return procs_per_node;
  return framework.worker_per_gpu ? std::max(gpus, 1) : 1;
}

Plan make_plan(const Framework& framework, const Situation& situation) {
  const Replica replica = situation.topology.replica;
  if (replica.role == Role::ps && !framework.uses_servers) return {};
  if (!replica.is_trainer())
    return framework.uses_servers ? framework.plan(situation) : frameworks::plain_plan(situation);
  if (const std::string launcher = frameworks::launcher_in(situation.command); !launcher.empty()) {
    return frameworks::launcher_plan(situation, launcher);
  }
  Plan plan = framework.plan(situation);
  if (situation.member()->first_local_rank > 0) return plan;
  warn_of_gpu_use(framework, situation, plan);
  if (situation.procs_per_node > 0 && situation.procs_per_node != situation.local_size()) {
    plan.warnings.push_back(cat("--procs-per-node ", situation.procs_per_node, " has no effect: the platform started ",
                                situation.local_size(), " replicas on this node, and each runs one worker"));
  }
  return plan;
}

}  // namespace muster
