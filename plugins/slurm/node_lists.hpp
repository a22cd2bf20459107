// Slurm's compact lists. They are read here because scontrol is often missing in containers.
#pragma once

#include "muster/text.hpp"

namespace muster::slurm {

/// Expands `gpu-[08-10],head` to gpu-08, gpu-09, gpu-10, head. Order and duplicates are kept. Errors name `source`.
Strings expand_hosts(std::string_view source, std::string_view list);

/// Expands the tasks per node, such as `4(x2),1`, to 4, 4, 1.
std::vector<int> expand_counts(std::string_view source, std::string_view list);

}  // namespace muster::slurm
