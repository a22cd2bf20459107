// MPI programs. The world itself comes from core's MPI host. These variables serve code that looks before MPI_Init.
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

void check_mpi4py(const CheckupInput& input, Checkup& checkup) {
  checkup.versions["mpi4py"] = input.python->distribution_version("mpi4py");
}

}  // namespace

void set_open_mpi_ranks(Launch& launch) {
  Environment& env = launch.env;
  env["OMPI_COMM_WORLD_RANK"] = env.at("MUSTER_RANK");
  env["OMPI_COMM_WORLD_SIZE"] = env.at("MUSTER_WORLD_SIZE");
  env["OMPI_COMM_WORLD_LOCAL_RANK"] = env.at("MUSTER_LOCAL_RANK");
  env["OMPI_COMM_WORLD_NODE_RANK"] = env.at("MUSTER_LOCAL_RANK");  // To Open MPI this is the rank within the node.
  env["OMPI_COMM_WORLD_LOCAL_SIZE"] = env.at("MUSTER_LOCAL_SIZE");
}

Plan mpi_plan(const PlanInput& input) {
  Plan plan = common_plan(input);
  for (Launch& launch : plan.launches) {
    set_open_mpi_ranks(launch);
    launch.env["MPI_LOCALRANKID"] = launch.env.at("MUSTER_LOCAL_RANK");
    launch.env["MPI_LOCALNRANKS"] = launch.env.at("MUSTER_LOCAL_SIZE");
  }
  return plan;
}

Framework mpi_framework() {
  // Sockets and tensors have methods such as recv and reduce too, so those count only on a communicator.
  const Strings waiting_calls = {".allreduce(",  ".barrier(",     ".bcast(",       ".allgather(",    ".allgatherv(",
                                 ".alltoall(",   ".alltoallv(",   ".sendrecv(",    ".waitall(",      "comm.recv(",
                                 "comm.send(",   "comm.reduce(",  "comm.gather(",  "comm.scatter(",  "world.recv(",
                                 "world.send(",  "world.reduce(", "world.gather(", "world.scatter(", "req.wait(",
                                 "request.wait("};
  return {
      .name = "mpi", .plan = mpi_plan, .uses_mpi = true, .waits = {.calls = waiting_calls}, .checks = {check_mpi4py}};
}

}  // namespace muster::frameworks
