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

Strings visible_gpus(const Environment& env, const fs::path& dev) {
  Strings present;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(dev, error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("nvidia") && parse_integer(name.substr(6))) present.push_back(cat(present.size()));
  }
  if (present.empty() && fs::exists(dev / "dxg", error) && fs::exists("/usr/lib/wsl/lib/libcuda.so.1", error))
    present = {"0"};
  if (!env.contains("CUDA_VISIBLE_DEVICES")) return present;

  // As CUDA reads it: up to the first entry that names no device. With no device files the list is taken at its word,
  // so that a missing driver becomes an error and not a run on the CPU.
  Strings listed;
  for (const std::string& id : split(value_of(env, "CUDA_VISIBLE_DEVICES"), ",")) {
    const auto number = parse_integer(id);
    const bool exists = number ? *number >= 0 && (present.empty() || *number < std::ssize(present))
                               : id.starts_with("GPU-") || id.starts_with("MIG-");
    if (!exists) break;
    listed.push_back(id);
  }
  return listed;
}

}  // namespace muster
