// Shared memory, locked memory and output folders.
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.hpp"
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

// Without creating anything: in a Dockerfile that would end up in the image.
std::string obstacle(const fs::path& folder, const Habits& habits) {
  std::error_code ignored;
  for (const auto& [prefix, mount] : habits.mounts) {
    if (folder.native().starts_with(mount) && !fs::is_directory(mount, ignored)) return mount + " is not mounted";
  }
  fs::path existing = fs::absolute(folder, ignored);
  while (!fs::exists(existing, ignored) && existing.has_relative_path()) existing = existing.parent_path();
  if (!fs::is_directory(existing, ignored)) return existing.string() + " is not a folder";
  return ::access(existing.c_str(), W_OK) == 0 ? "" : cat(existing.string(), ": ", errno_text());
}

void check_folders(const Topology& topology, Checkup& checkup) {
  StringMap uses;  // by folder
  for (const auto& [name, path] : topology.outputs) {
    if (std::error_code ignored; !fs::is_regular_file(path, ignored)) uses[path] = "the output " + name;
  }
  uses.insert({{topology.dirs.model, "the model folder"},
               {topology.dirs.checkpoint, "the checkpoint folder"},
               {topology.dirs.logs, "the log folder"}});
  if (!topology.trial.empty())
    uses.emplace(fs::path(topology.habits.metrics.hypertune_file).parent_path(), "the hypertune file's folder");
  for (const auto& [folder, use] : uses) {
    const std::string reason = folder.empty() || contains(folder, "://") ? "" : obstacle(folder, topology.habits);
    if (reason.empty()) continue;
    checkup.findings.push_back({Level::error, "folders",
                                cat(use, ", ", folder, ", cannot be written to (", reason, ')'),
                                "mount it for writing, or run the container as a user who may write there"});
  }
}

}  // namespace

void check_machine(const CheckupInput& input, Checkup& checkup) {
  check_shared_memory(input, checkup);
  check_locked_memory(checkup);
  check_folders(input.topology, checkup);
}

}  // namespace muster
