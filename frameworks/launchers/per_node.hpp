// Commands that start their own workers, and so run once on each node.
#pragma once

#include "plan/plan.hpp"

namespace muster::frameworks {

/// One copy of the command for this node. Throws an input error if its launcher cannot work in this job.
Plan per_node_plan(const PlanInput& input);

/// What a launcher needs in order to form the job's world. `command` is one in which it was recognised, and `env` may
/// be a worker's. The result's arguments are the whole command.
Correction correct_launcher(const Launcher& launcher, const Strings& command, Environment env,
                            const LauncherCluster& cluster);

/// The line for the log. `changes` must not be empty.
std::string describe_changes(const Launcher& launcher, const Strings& changes);

}  // namespace muster::frameworks
