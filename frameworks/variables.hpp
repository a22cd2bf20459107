// The parts that the frameworks' plans are made of.
#pragma once

#include "frameworks/plan.hpp"

namespace muster::frameworks {

/// The inherited variables without stale ranks and Muster's secrets, plus the folders, threads and network settings.
Environment base_environment(const Situation& situation);

/// A launch for each of this replica's workers, with the MUSTER_* and torchrun variables. Where the platform had set
/// TF_CONFIG or Open MPI's ranks, these are rewritten.
Plan plain_plan(const Situation& situation);

void set_open_mpi_ranks(Launch& launch);
void set_tf_config(const Situation& situation, Launch& launch);

Plan tensorflow_plan(const Situation& situation);
Plan jax_plan(const Situation& situation);
Plan mpi_plan(const Situation& situation);
Plan dask_plan(const Situation& situation);

/// The launcher that `command` runs, such as "torchrun", or "".
std::string launcher_in(const Strings& command);
Plan launcher_plan(const Situation& situation, const std::string& launcher);

}  // namespace muster::frameworks
