#pragma once

#include "muster/plugin.hpp"

namespace muster::slurm {

/// The SLURM_CLUSTER_NAME of an emulated job, whose id may well be that of a real one.
constexpr const char* emulated_cluster = "muster-emulated";

/// Adds what holds for every process of a Slurm job, in a step or not.
void add_habits(const kit::Host& host, Topology& topology);

}  // namespace muster::slurm
