// torchrun takes the default of each of its flags from a variable: PET_NNODES for --nnodes, and so on.
#include "frameworks/launchers.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {

Plan torchrun_plan(const PlanInput& input) {
  Plan plan = per_node_plan(input);
  Environment& env = plan.launches.front().env;
  // A platform's rendezvous settings name the port on which Muster's replicas have met.
  std::erase_if(env, [](const auto& variable) { return variable.first.starts_with("PET_RDZV_"); });

  const Endpoint store = input.endpoint(input.roster.leader(), store_port);
  env["PET_NNODES"] = cat(input.roster.node_count());
  env["PET_NODE_RANK"] = cat(input.member()->node);
  env["PET_MASTER_ADDR"] = store.host;
  env["PET_MASTER_PORT"] = cat(store.port);

  // Only a number is kept, since torchrun's "auto" counts the host's cores and not the container's.
  const int processes = input.procs_per_node > 0 ? input.procs_per_node : std::max(input.gpus, 1);
  if (!parse_integer(value_of(env, "PET_NPROC_PER_NODE"))) env["PET_NPROC_PER_NODE"] = cat(processes);
  return plan;
}

}  // namespace muster::frameworks
