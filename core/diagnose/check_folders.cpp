#include "diagnose/check_folders.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.hpp"

namespace muster {
namespace {

// Root passes every test of permissions, also where it can create nothing.
std::string obstacle_of_file_system(const fs::path& path) {
  struct statfs status{};
  if (::statfs(path.c_str(), &status) != 0) return "";
  if (status.f_type == PROC_SUPER_MAGIC || status.f_type == SYSFS_MAGIC) return path.string() + " is on no disk";
  if (status.f_blocks > 0 && status.f_bfree == 0) return path.string() + " is on a full disk";
  return "";
}

// Without creating anything: in a Dockerfile that would end up in the image.
std::string obstacle(const fs::path& folder, bool may_be_file, const Habits& habits) {
  std::error_code ignored;
  for (const auto& [prefix, mount] : habits.mounts) {
    if (folder.native().starts_with(mount) && !fs::is_directory(mount, ignored)) return mount + " is not mounted";
  }
  fs::path existing = fs::absolute(folder, ignored);
  while (!fs::exists(existing, ignored) && existing.has_relative_path()) {
    if (fs::is_symlink(existing, ignored)) return existing.string() + " is a link to nothing";
    existing = existing.parent_path();
  }
  const bool is_file = may_be_file && fs::is_regular_file(folder, ignored);
  if (!is_file && !fs::is_directory(existing, ignored)) return existing.string() + " is not a folder";
  const int needed = is_file ? W_OK : W_OK | X_OK;
  if (::access(existing.c_str(), needed) != 0) return cat(existing.string(), ": ", errno_text());
  return obstacle_of_file_system(existing);
}

}  // namespace

std::vector<FolderCheck> start_folder_checks(const Topology& topology) {
  StringMap uses;  // by folder
  for (const auto& [name, path] : topology.outputs) uses[path] = "the output " + name;
  uses.insert({{topology.dirs.model, "the model folder"},
               {topology.dirs.checkpoint, "the checkpoint folder"},
               {topology.dirs.logs, "the log folder"}});
  if (!topology.trial.empty())
    uses.emplace(fs::path(topology.habits.metrics.hypertune_file).parent_path(), "the hypertune file's folder");
  std::vector<FolderCheck> checks;
  for (const auto& [folder, use] : uses) {
    if (folder.empty() || contains(folder, "://")) continue;
    const bool may_be_file = use.starts_with("the output ");
    const BackgroundTask task([path = folder, may_be_file, habits = topology.habits] {
      const std::string reason = obstacle(path, may_be_file, habits);
      return reason.empty() ? Strings{} : Strings{reason};
    });
    checks.push_back({cat(use, ", ", folder), task});
  }
  return checks;
}

std::optional<Finding> check_log_uri(const Topology& topology) {
  const std::string& folder = topology.dirs.logs;
  if (!contains(folder, "://")) return std::nullopt;
  return Finding{
      Finding::Level::warning, "folders",
      cat("the log folder, ", folder, ", is not mounted here, so it gets no journal, event files or failure files"),
      "pass --log-dir with a folder that is"};
}

std::optional<Finding> FolderCheck::finding(const std::optional<Strings>& result) const {
  if (!result) {
    return Finding{Finding::Level::error, "folders",
                   cat(subject, ", has not answered for ", duration_text(time_for_a_folder)),
                   "check its mount, since whatever uses it will wait"};
  }
  if (result->empty()) return std::nullopt;
  return Finding{Finding::Level::error, "folders", cat(subject, ", cannot be written to (", result->front(), ')'),
                 "mount it for writing, or run the container as a user who may write there"};
}

void check_folders(const CheckupInput& input, Checkup& checkup) {
  if (const auto finding = check_log_uri(input.topology)) checkup.findings.push_back(*finding);
  const auto deadline = Clock::now() + time_for_a_folder;
  for (const FolderCheck& check : start_folder_checks(input.topology)) {
    const auto patience = std::chrono::ceil<Duration>(deadline - Clock::now());
    if (const auto finding = check.finding(check.task.result(patience))) checkup.findings.push_back(*finding);
  }
}

}  // namespace muster
