// Files of Kubernetes objects, as the plugins for Kubernetes and Kubeflow both read them.
#pragma once

#include "muster/plugin.hpp"

namespace muster::kubernetes {

inline const std::string& kind_of(const kit::Field& object) { return object["kind"].json().text(); }

/// The host makes several documents into a List, with each of them under `items`.
std::vector<kit::Field> objects_of(const kit::Field& file);

/// Whether it is one of that kind, or differs from that by a slip of the pen.
bool is_meant_as(const kit::Field& object, const std::string& kind);
bool is_meant_as_job(const kit::Field& object);
/// Whether it has a Job or a JobSet, and none of Kubeflow's jobs.
bool has_plain_jobs(const kit::Field& file);

/// A file's one job, or else several as steps, which are rehearsed one after another.
kit::JobFile as_one_job(std::vector<kit::JobFile> jobs);

/// What a container runs. Whatever `preferred` lacks comes from `fallback`, and the variables come from both.
kit::Group read_container(const kit::Field& preferred, const kit::Field& fallback, const kit::Rehearsal& rehearsal,
                          kit::JobFile& job);
/// The one of a pod's containers that trains. It notes what of the pod a rehearsal leaves out.
kit::Group read_pod(const kit::Field& pod, const kit::Field& container, const kit::Rehearsal& rehearsal,
                    kit::JobFile& job);
/// The GPUs among a container's `resources`.
int count_gpus(const kit::Field& resources);

}  // namespace muster::kubernetes
