#include "kubernetes.hpp"
#include "muster/kit/muster_call.hpp"

namespace muster::kubernetes {
namespace {

using kit::Field;

bool selects(const Field& service, const JobInFile& job) {
  const Json labels = job.spec["template"]["metadata"]["labels"].json();
  const std::string& name = job.metadata["name"].text();
  const auto fits = [&](const Json& wanted) {
    // The Job controller adds labels of its own, such as job-name.
    if (contains(wanted.key(), "job-name")) return name.empty() || wanted.text() == name;
    return labels[wanted.key()].text() == wanted.text();
  };
  const std::vector<Json>& selector = service["spec"]["selector"].json().items();
  return !selector.empty() && std::ranges::all_of(selector, fits);
}

// A Service that the file lacks may be in the cluster already.
void check_names(const JobInFile& job) {
  const Field subdomain = job.pod()["subdomain"];
  if (subdomain.json().text().empty()) {
    subdomain.error_in_cloud_only("is missing, so the pods have no names by which to find the first",
                                  "name a headless Service that selects them");
  }
  for (const Field& service : job.services) {
    if (service["metadata"]["name"].json().text() != subdomain.json().text()) continue;
    const Field address = service["spec"]["clusterIP"];
    if (address.json().text() != "None")
      address.error_in_cloud_only("is not None, so the Service gives the pods no names", "write `clusterIP: None`");
    const Field space = service["metadata"]["namespace"];
    if (space.json().text() != job.metadata["namespace"].text())
      space.warn("differs from the Job's, and a Service names only the pods of its own namespace",
                 "give both the same");
    if (!selects(service, job)) {
      service["spec"]["selector"].error_in_cloud_only("does not select the Job's pods, so they get no names",
                                                      "write {batch.kubernetes.io/job-name: NAME}");
    }
  }
}

void check_counts(const JobInFile& job, const Field& command, const kit::MusterCall& call, int pods) {
  const std::optional<std::int64_t> nodes = parse_integer(call.value("nodes"));
  if (nodes && *nodes != pods)
    command.error(cat("has --nodes ", *nodes, ", but the job has ", pods, " pods"), "make the two equal");
  const Field parallelism = job.spec["parallelism"];
  const std::int64_t at_once = parse_integer(parallelism.json().text()).value_or(1) * job.copies;
  if (at_once > 0 && at_once < pods && !call.has("min-nodes") && !call.has("spares")) {
    parallelism.error_in_cloud_only(cat("starts ", at_once, " of the ", pods, " pods, which would wait for the others"),
                                    "make it equal to completions");
  }
}

}  // namespace

bool check_gathering(const JobInFile& job, const Field& container, const kit::Group& group) {
  const Field command = container["command"];
  Strings variables;
  for (const Field& entry : container["env"].items()) variables.push_back(entry["name"].json().text());
  const std::optional<kit::MusterCall> call = kit::MusterCall::in(group);
  const auto sets = [&](const char* name) { return std::ranges::count(variables, name) > 0; };
  const bool has_own_ranks = sets("RANK") || contains(join(group.command, " "), "RANK=");
  if (!call || has_own_ranks || call->has("node-rank")) return true;
  const int pods = group.replicas;
  const bool has_count = call->has("nodes") || sets("MUSTER_OPT_NODES");
  if (call->value("nodes") == "1" || (!has_count && call->has("independent"))) return false;

  if (!job.is_indexed()) {
    const Field mode = job.spec["completionMode"];
    if (has_count) mode.error("is not Indexed, so a pod cannot tell which of the --nodes it is", "write Indexed");
    if (!has_count && pods > 1)
      mode.warn("is not Indexed, so each pod trains alone", "write Indexed, and pass --nodes");
    return false;
  }
  if (!has_count) {
    const std::string message = "does not tell Muster how many pods the job has, which Kubernetes does not either";
    const std::string cure = cat("pass --nodes ", pods, ", or --nodes 1 if each pod is a job of its own");
    if (container["envFrom"]) {
      command.warn(message, cure + ", unless envFrom sets MUSTER_OPT_NODES");
    } else {
      command.error(message, cure);
    }
    return true;
  }
  check_counts(job, command, *call, pods);
  if (job.copies > 1 && !(sets(job_index_variable) && sets(job_count_variable))) {
    command.error(cat("runs in ", job.copies, " Jobs, each of which counts its pods from 0"),
                  cat("set ", job_index_variable, " and ", job_count_variable, " from the labels ",
                      "jobset.sigs.k8s.io/job-index and jobset.sigs.k8s.io/replicatedjob-replicas"));
  }
  if (pods > 1 && !job.is_in_job_set && !call->has("leader") && !sets("MASTER_ADDR")) check_names(job);
  return true;
}

}  // namespace muster::kubernetes
