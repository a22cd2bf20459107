// The parts that the frameworks' plans are made of.
#pragma once

#include "plan/framework.hpp"

namespace muster::frameworks {

/// The port that every framework has. The leader's becomes MASTER_PORT, where PyTorch's store listens.
constexpr const char* store_port = "store";

/// The inherited variables without stale ranks and Muster's secrets, plus the folders, threads and network settings.
Environment base_environment(const PlanInput& input);

/// That, with the Python start-up hook.
Environment worker_environment(const PlanInput& input);

void prepend_to_python_path(Environment& env, const std::string& folder);

/// A launch for each of this replica's workers, with the MUSTER_* variables and torchrun's. Where the platform had set
/// TF_CONFIG or Open MPI's ranks, these are rewritten.
Plan common_plan(const PlanInput& input);

/// That, with the ranks as Open MPI and MPICH spell them.
Plan mpi_plan(const PlanInput& input);

/// Each gives a launch of common_plan what one framework looks for. They are in mpi.cpp and tensorflow.cpp.
void set_open_mpi_ranks(Launch& launch);
void set_tf_config(const PlanInput& input, Launch& launch);

}  // namespace muster::frameworks
