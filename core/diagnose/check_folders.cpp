#include "diagnose/check_folders.hpp"

#include <unistd.h>

#include "base/fd.hpp"

namespace muster {
namespace {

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
      std::error_code ignored;
      const std::string reason = may_be_file && fs::is_regular_file(path, ignored) ? "" : obstacle(path, habits);
      return reason.empty() ? Strings{} : Strings{reason};
    });
    checks.push_back({cat(use, ", ", folder), task});
  }
  return checks;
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
  const auto deadline = Clock::now() + time_for_a_folder;
  for (const FolderCheck& check : start_folder_checks(input.topology)) {
    const auto patience = std::chrono::ceil<Duration>(deadline - Clock::now());
    if (const auto finding = check.finding(check.task.result(patience))) checkup.findings.push_back(*finding);
  }
}

}  // namespace muster
