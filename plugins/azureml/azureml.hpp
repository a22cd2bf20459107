// Azure Machine Learning command and sweep jobs.
#pragma once

#include "muster/plugin.hpp"

namespace muster::azureml {

/// The replica's role, place and leader, under any distribution.
Topology read_cluster(const kit::Host& host);

/// Sets `topology.args` to the request's, with placeholders resolved and lists that bash split joined again.
void decode_arguments(const kit::Host& host, Topology& topology);

std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape);

}  // namespace muster::azureml
