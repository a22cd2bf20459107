#pragma once

#include "muster/plugin.hpp"

namespace muster::kubernetes {

/// A JobSet with several Jobs passes these in from its labels, since each Job counts its pods from 0.
constexpr const char* job_index_variable = "MUSTER_JOB_INDEX";
constexpr const char* job_count_variable = "MUSTER_JOB_COUNT";

kit::JobFile read_job(const kit::Field& file, const kit::Rehearsal& rehearsal);

/// Where a Job stands in its file, and what follows from that.
struct JobInFile {
  kit::Field spec;
  bool is_in_job_set = false;
  int copies = 1;  // A JobSet's `replicas`.
  std::vector<kit::Field> services;
  Json metadata;  // Of a Job by itself.

  [[nodiscard]] kit::Field pod() const { return spec["template"]["spec"]; }
  [[nodiscard]] bool is_indexed() const {
    const std::string& mode = spec["completionMode"].json().text();
    return mode == "Indexed" || (mode.empty() && is_in_job_set);
  }
};

/// Notes what Kubernetes would accept, but what would keep Muster from making one job of the pods. `group` has been
/// read from the `container`. Returns whether the pods are meant to make one job.
bool check_gathering(const JobInFile& job, const kit::Field& container, const kit::Group& group);

}  // namespace muster::kubernetes
