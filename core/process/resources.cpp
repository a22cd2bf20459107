#include "process/resources.hpp"

#include <sched.h>

namespace muster {

std::vector<int> allowed_cpus() {
  cpu_set_t mask;
  if (::sched_getaffinity(0, sizeof mask, &mask) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

int usable_cpus(const Cgroup& cgroup) {
  const auto allowed = static_cast<double>(allowed_cpus().size());
  return std::max(1, static_cast<int>(std::min(allowed, cgroup.cpu_quota().value_or(allowed))));
}

void widen_launcher_affinity(const Environment& env) {
  constexpr std::size_t threads_per_core = 2;
  const bool bound =
      env.contains("OMPI_MCA_orte_bound_at_launch") || env.contains("PRTE_LAUNCHED") || env.contains("I_MPI_PIN_INFO");
  if (!bound || allowed_cpus().size() > threads_per_core) return;
  cpu_set_t all;
  CPU_ZERO(&all);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &all);
  ::sched_setaffinity(0, sizeof all, &all);  // The kernel cuts it down to the container's cpuset.
}

}  // namespace muster
