// The cores that this process may use.
#pragma once

#include "base/environment.hpp"
#include "process/cgroup.hpp"

namespace muster {

/// The processors in this process's affinity mask.
std::vector<int> allowed_cpus();

/// How many threads can run at once: the affinity mask, cut down to the cgroup's quota.
int usable_cpus(const Cgroup& cgroup = Cgroup());

/// Undoes an MPI launcher's binding to one core, which all of a replica's workers would otherwise share.
void widen_launcher_affinity(const Environment& env);

}  // namespace muster
