#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

constexpr const char* coordinator_port = "coordinator";

// A bare jax.distributed.initialize() takes its rank only from a cluster that it detects, so we pose as Open MPI.
Plan jax_plan(const PlanInput& input) {
  Plan plan = common_plan(input);
  const Endpoint coordinator = input.endpoint(input.roster.head(), coordinator_port);
  const int per_worker = std::max(1, input.gpus / input.local_size());
  int local_rank = input.member()->first_local_rank;
  for (Launch& launch : plan.launches) {
    set_open_mpi_ranks(launch);
    launch.env["OMPI_MCA_orte_hnp_uri"] = "";  // Any other value would upset a real Open MPI in the same process.
    launch.env["JAX_COORDINATOR_ADDRESS"] = coordinator.text();
    launch.env["JAX_NUM_PROCESSES"] = launch.env.at("MUSTER_WORLD_SIZE");
    launch.env["JAX_PROCESS_ID"] = launch.env.at("MUSTER_RANK");
    if (input.roster.on_loopback()) launch.env.try_emplace("JAX_COORDINATOR_BIND_ADDRESS", coordinator.text());
    if (input.gpus > 0) {
      // Left to itself JAX takes one GPU for each process, however many there are.
      std::vector<int> devices(per_worker);
      for (int at = 0; at < per_worker; ++at) devices[at] = (local_rank * per_worker + at) % input.gpus;
      launch.env.try_emplace("JAX_LOCAL_DEVICE_IDS", join(devices, ","));
    }
    ++local_rank;
  }
  return plan;
}

void check_jax(const CheckupInput& input, Checkup& checkup) {
  for (const char* package : {"flax", "jax", "jaxlib", "optax"})
    checkup.versions[package] = input.python->distribution_version(package);
}

}  // namespace

Framework jax_framework() {
  return {.name = "jax",
          .ports = {coordinator_port},
          .plan = jax_plan,
          .divides_gpus = true,
          .errors = {.lost_peer = {"another task died", "tasks are unhealthy",
                                   "JAX distributed service detected fatal errors"},
                     .timeout = {"Barrier timed out"},
                     .continued = {"XlaRuntimeError", "JaxRuntimeError"}},
          // Work is queued, and a rank waits when it needs a result.
          .waits = {.frames = {"jax/_src/distributed.py", "jax/experimental/multihost_utils.py"},
                    .computing_frames = {"jax/_src/array.py", "jax/_src/interpreters/pxla.py:__call__",
                                         "jax/_src/api.py:try_to_block"},
                    .libraries = {"/jaxlib/"}},
          .checks = {check_jax}};
}

}  // namespace muster::frameworks
