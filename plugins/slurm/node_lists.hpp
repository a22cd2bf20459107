// Slurm's compact lists. They are read here because scontrol is often missing in containers.
#pragma once

#include "muster/text.hpp"

namespace muster::slurm {

/// `gpu-[08-10],head` as gpu-08, gpu-09, gpu-10, head. Order and duplicates are kept. Errors name `source`.
Strings expand_hosts(std::string_view source, std::string_view list);

/// `4(x2),1` as 4, 4, 1.
std::vector<int> expand_counts(std::string_view source, std::string_view list);

}  // namespace muster::slurm
