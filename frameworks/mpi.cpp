// MPI programs and Horovod. The world itself comes from the MPI host; these variables serve code that looks first.
#include "frameworks/variables.hpp"

namespace muster::frameworks {

void set_open_mpi_ranks(Launch& launch) {
  Environment& env = launch.env;
  env["OMPI_COMM_WORLD_RANK"] = env.at("MUSTER_RANK");
  env["OMPI_COMM_WORLD_SIZE"] = env.at("MUSTER_WORLD_SIZE");
  env["OMPI_COMM_WORLD_LOCAL_RANK"] = env["OMPI_COMM_WORLD_NODE_RANK"] = env.at("MUSTER_LOCAL_RANK");
  env["OMPI_COMM_WORLD_LOCAL_SIZE"] = env.at("MUSTER_LOCAL_SIZE");
}

Plan mpi_plan(const Situation& situation) {
  Plan plan = plain_plan(situation);
  for (Launch& launch : plan.launches) {
    set_open_mpi_ranks(launch);
    launch.env["MPI_LOCALRANKID"] = launch.env.at("MUSTER_LOCAL_RANK");
    launch.env["MPI_LOCALNRANKS"] = launch.env.at("MUSTER_LOCAL_SIZE");
  }
  return plan;
}

}  // namespace muster::frameworks
