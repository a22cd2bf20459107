// Whether a job's folders can be written to. Each is asked on a thread of its own, since a mount may never answer.
#pragma once

#include "base/background_task.hpp"
#include "diagnose/checkup.hpp"

namespace muster {

constexpr Duration time_for_a_folder = 5s;

struct FolderCheck {
  std::string subject;  // Such as "the log folder, /gcs/bucket/logs".
  BackgroundTask task;  // Its one problem, if any, is the reason why it cannot be written to.

  /// With the task's result, or with nothing if that has not come in time.
  [[nodiscard]] std::optional<Finding> finding(const std::optional<Strings>& result) const;
};

std::vector<FolderCheck> start_folder_checks(const Topology& topology);

/// Of the folders that may be URIs which are not mounted, only the log folder is sure to be written by Muster itself.
/// The user's program may well have a client for the others.
std::optional<Finding> check_log_uri(const Topology& topology);

}  // namespace muster
