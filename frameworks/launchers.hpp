// Commands that start workers themselves, and so must not be multiplied.
#pragma once

#include "plan/framework.hpp"

namespace muster::frameworks {

/// The launcher that `command` runs, directly or in the script of `sh -c`.
std::optional<Launcher> find_launcher(const Strings& command);

/// One copy of the command for this node. Throws an input error if its launcher cannot work in this job.
Plan per_node_plan(const PlanInput& input);

/// That, with the job's cluster in torchrun's variables. It is in torchrun.cpp.
Plan torchrun_plan(const PlanInput& input);

}  // namespace muster::frameworks
