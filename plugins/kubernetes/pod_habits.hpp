#pragma once

#include "muster/kit/host.hpp"

namespace muster::kubernetes {

constexpr const char* index_variable = "JOB_COMPLETION_INDEX";

inline bool is_pod(const kit::Host& host) { return host.has("KUBERNETES_SERVICE_HOST") || host.has(index_variable); }

/// What holds in any pod, whichever plugin has described the job.
inline void add_pod_habits(const kit::Host& host, Habits& habits) {
  habits.is_grace_known = false;  // Nothing tells a container its terminationGracePeriodSeconds.
  habits.shm_setting = "an emptyDir volume with `medium: Memory` at /dev/shm";
  if (host.file("/dev/termination-log")) habits.failure_file = "/dev/termination-log";
  // The Job controller brings a pod back, but not a single process of a launcher in it.
  if (host.has(index_variable) && !host.has("TORCHELASTIC_RUN_ID")) habits.replicas_return = true;
}

}  // namespace muster::kubernetes
