#include "frameworks/variables.hpp"

namespace muster::frameworks {

// A bare jax.distributed.initialize() takes its rank only from a cluster that it detects, so we pose as Open MPI.
Plan jax_plan(const Situation& situation) {
  Plan plan = plain_plan(situation);
  const Endpoint coordinator = situation.roster.leader().endpoint(PortUse::coordinator);
  const int per_worker = std::max(1, situation.gpus / situation.local_size());
  int local_rank = situation.member()->first_local_rank;
  for (Launch& launch : plan.launches) {
    set_open_mpi_ranks(launch);
    launch.env["OMPI_MCA_orte_hnp_uri"] = "";  // Any other value would upset a real Open MPI in the same process.
    launch.env["JAX_COORDINATOR_ADDRESS"] = coordinator.text();
    launch.env["JAX_NUM_PROCESSES"] = launch.env.at("MUSTER_WORLD_SIZE");
    launch.env["JAX_PROCESS_ID"] = launch.env.at("MUSTER_RANK");
    if (situation.roster.on_loopback()) launch.env.try_emplace("JAX_COORDINATOR_BIND_ADDRESS", coordinator.text());
    if (situation.gpus > 0) {
      // Left to itself JAX takes one GPU for each process, however many there are.
      std::vector<int> devices(per_worker);
      for (int at = 0; at < per_worker; ++at) devices[at] = (local_rank * per_worker + at) % situation.gpus;
      launch.env.try_emplace("JAX_LOCAL_DEVICE_IDS", join(devices, ","));
    }
    ++local_rank;
  }
  return plan;
}

}  // namespace muster::frameworks
