#include "rules.hpp"

namespace muster::kubernetes {
namespace {

using kit::Field;

std::optional<std::int64_t> number_of(const Field& value) { return parse_integer(text_of(value)); }

// It becomes a label of the pods, and with an index their host name.
void job_name(const Field& job) {
  constexpr std::size_t longest_name = 63;
  const Field name = job["metadata"]["name"];
  if (text_of(name).empty()) {
    if (job["metadata"] && !job["metadata"]["generateName"]) refuse(name, "is missing", "name the job");
    return;
  }
  const bool is_indexed = text_of(job["spec"]["completionMode"]) == "Indexed";
  const std::int64_t last_index = std::max<std::int64_t>(number_of(job["spec"]["completions"]).value_or(1), 1) - 1;
  const std::size_t room = longest_name - (is_indexed ? cat('-', last_index).size() : 0);
  if (text_of(name).size() > room) {
    refuse(name, "is too long", cat("keep it within ", room, " characters"));
  } else if (is_indexed) {
    dns_label(name);
  } else {
    dns_subdomain(name);
  }
}

// These hold only for a Job by itself, since a JobSet fills both keys in.
void job_modes(const Field& job) {
  const Field spec = job["spec"];
  const Field restarts = spec["template"]["spec"]["restartPolicy"];
  const bool is_always = text_of(restarts).empty() || text_of(restarts) == "Always";
  if (spec["template"]["spec"] && is_always)
    refuse(restarts, restarts ? "is Always, which a Job cannot have" : "is missing", "write Never or OnFailure");
  if (text_of(spec["completionMode"]) == "Indexed") {
    if (spec["parallelism"] && !spec["completions"])
      refuse(spec["completions"], "is missing, and an Indexed Job needs it", "make it equal to parallelism");
    return;
  }
  for (const char* key : {"backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"}) {
    if (spec[key]) refuse(spec[key], "needs an Indexed Job", "add `completionMode: Indexed`");
  }
}

void job_limits(const Field& spec) {
  const Field most_failed = spec["maxFailedIndexes"];
  if (most_failed && !spec["backoffLimitPerIndex"]) refuse(most_failed, "needs backoffLimitPerIndex", "add that");
  if (most_failed && number_of(most_failed) > number_of(spec["completions"]).value_or(1))
    refuse(most_failed, "is above completions", "lower it");
  const bool is_manual = text_of(spec["manualSelector"]) == "true";
  if (is_manual != static_cast<bool>(spec["selector"]))
    refuse(spec["selector"], "and `manualSelector: true` go only together", "leave both out");
}

void pod_failure_policy(const Field& spec) {
  if (!spec["podFailurePolicy"]) return;
  const Field pod = spec["template"]["spec"];
  if (text_of(pod["restartPolicy"]) == "OnFailure")
    refuse(pod["restartPolicy"], "is OnFailure, which cannot go with a podFailurePolicy", "write Never");
  if (text_of(spec["podReplacementPolicy"]) == "TerminatingOrFailed")
    refuse(spec["podReplacementPolicy"], "cannot be that with a podFailurePolicy", "write Failed");
  std::string containers;
  for (const char* list : {"containers", "initContainers"}) {
    for (const Field& container : items_of(pod[list])) containers += text_of(container["name"]) + ' ';
  }
  for (const Field& rule : items_of(spec["podFailurePolicy"]["rules"])) {
    one_of(containers)(rule["onExitCodes"]["containerName"]);
    if (text_of(rule["action"]) == "FailIndex" && !spec["backoffLimitPerIndex"])
      refuse(rule["action"], "is FailIndex, which needs backoffLimitPerIndex", "add that, or write FailJob");
    const bool has_conditions = !items_of(rule["onPodConditions"]).empty();
    if (has_conditions == static_cast<bool>(rule["onExitCodes"]))
      refuse(rule, "needs either onExitCodes or onPodConditions", "give exactly one");
  }
}

void exit_codes(const Field& requirement) {
  std::optional<std::int64_t> before;
  for (const Field& code : items_of(requirement["values"])) {
    if (before && number_of(code) <= before) refuse(code, "is not above the one before it", "sort the exit codes");
    if (number_of(code) == 0 && text_of(requirement["operator"]) == "In") refuse(code, "is no failure", "remove it");
    before = number_of(code);
  }
}

void service_name(const Field& service) {
  const Field name = service["metadata"]["name"];
  if (text_of(name).empty()) refuse(name, "is missing", "name the Service");
  dns_label(name);
}

}  // namespace

Rules job_rules() {
  return {
      {"Job JobSet", job_name},
      {"Job", job_modes},
      {"JobSpec", job_limits},
      {"JobSpec", pod_failure_policy},
      {"JobSpec.parallelism JobSpec.completions JobSpec.backoffLimit JobSpec.backoffLimitPerIndex "
       "JobSpec.maxFailedIndexes JobSpec.ttlSecondsAfterFinished",
       within(0)},
      {"JobSpec.activeDeadlineSeconds", within(0, std::numeric_limits<std::int64_t>::max())},
      {"PodFailurePolicyOnExitCodesRequirement", exit_codes},
      {"PodFailurePolicyOnPodConditionsPattern.type", qualified_name},
      {"PodFailurePolicyOnPodConditionsPattern.status", one_of("True False Unknown")},
      {"ObjectMeta.namespace ReplicatedJob.name JobSetNetwork.subdomain ServicePort.name", dns_label},
      {"ObjectMeta.labels ServiceSpec.selector", labels},
      {"ObjectMeta.annotations", [](const Field& all) { std::ranges::for_each(members_of(all), has_qualified_key); }},
      {"JobSetSpec.replicatedJobs", [](const Field& jobs) { require_unique(items_of(jobs), "name"); }},
      {"Service", service_name},
      {"ServicePort.port", within(1, max_port)},
  };
}

}  // namespace muster::kubernetes
