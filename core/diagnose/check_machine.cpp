// Shared memory and locked memory.
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "diagnose/checkup.hpp"

namespace muster {
namespace {

using Level = Finding::Level;

void check_shared_memory(const CheckupInput& input, Checkup& checkup) {
  constexpr std::uint64_t enough_mib = 256;  // Docker's default is 64.
  struct statvfs status{};
  const std::uint64_t mib = ::statvfs("/dev/shm", &status) == 0 ? (status.f_blocks * status.f_frsize) >> 20U : 0;
  checkup.facts["/dev/shm"] = cat(mib, " MiB");
  if (mib >= enough_mib || !input.shares_memory) return;
  const std::string& setting = input.topology.habits.shm_setting;
  checkup.findings.push_back(
      {Level::warning, "shm", cat("/dev/shm has ", mib, " MiB, which NCCL, MPI and data loaders may fill"),
       cat("give the container 1 GiB or more with ", setting.empty() ? "Docker's --shm-size" : setting)});
}

void check_locked_memory(Checkup& checkup) {
  rlimit limit{};
  const bool limited = ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  checkup.facts["memlock"] = limited ? cat(limit.rlim_cur >> 10U, " KiB") : "unlimited";
  if (!limited || entries_like("/sys/class/infiniband", "*").empty()) return;
  checkup.findings.push_back({Level::warning, "memlock",
                              cat("InfiniBand needs locked memory, and the limit is ", checkup.facts["memlock"]),
                              "lift it with Docker's --ulimit memlock=-1, or `ulimit -l unlimited`"});
}

}  // namespace

void check_machine(const CheckupInput& input, Checkup& checkup) {
  check_shared_memory(input, checkup);
  check_locked_memory(checkup);
}

}  // namespace muster
