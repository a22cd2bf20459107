// A file with Jobs or JobSets, and mostly with the Service that names a Job's pods. examples/kubernetes has some.
#include "kubernetes.hpp"
#include "objects.hpp"
#include "schema.hpp"

namespace muster::kubernetes {
namespace {

using kit::Field;

// What is wrong with the number has been noted by the schema.
int count_in(const Field& count, int fallback) {
  const std::int64_t number = parse_integer(count.json().text()).value_or(fallback);
  return static_cast<int>(std::clamp<std::int64_t>(number, 1, max_replicas));
}

Field container_that_trains(const Field& pod) {
  const std::vector<Field> containers = pod["containers"].items();
  const auto names_muster = [](const Field& container) {
    return contains(container["command"].json().dump() + container["args"].json().dump(), "muster");
  };
  const auto found = std::ranges::find_if(containers, names_muster);
  if (found != containers.end()) return *found;
  return containers.empty() ? pod["containers"] : containers.front();
}

kit::JobFile read_pods(const JobInFile& in_file, const kit::Rehearsal& rehearsal) {
  kit::JobFile job;
  const Field container = container_that_trains(in_file.pod());
  kit::Group group = read_pod(in_file.pod(), container, rehearsal, job);
  const int pods = count_in(in_file.spec["completions"], count_in(in_file.spec["parallelism"], 1));
  const int jobs = std::min(in_file.copies, max_replicas / pods);
  group.replicas = pods * jobs;
  group.knows_node_rank = true;

  if (!check_gathering(in_file, container, group)) job.settings["apart"] = "true";
  if (in_file.is_indexed()) {
    job.nodes = group.replicas;
    if (job.settings.contains("job_index")) job.settings["jobs"] = cat(jobs);
  } else if (group.replicas > 1) {
    job.notes.emplace_back("the pods of a Job that is not Indexed are all alike, so one is rehearsed");
  }
  job.groups = {group};
  return job;
}

void check_kind(const Field& object, const std::string& kind, const std::string& version) {
  for (const auto& [field, wanted] : {std::pair(object["kind"], kind), {object["apiVersion"], version}}) {
    const std::string written = field.text();
    if (written != wanted)
      field.error_in_cloud_only(field ? "is " + excerpt(written) : "is missing", "write " + wanted);
  }
  check_against_schema(object, kind);
}

}  // namespace

kit::JobFile read_job(const Field& file, const kit::Rehearsal& rehearsal) {
  const std::vector<Field> objects = objects_of(file);
  std::vector<Field> services;
  std::ranges::copy_if(objects, std::back_inserter(services),
                       [](const Field& one) { return kind_of(one) == "Service"; });
  for (const Field& service : services) check_kind(service, "Service", "v1");

  std::vector<kit::JobFile> jobs;
  const auto add = [&](const JobInFile& in_file, const Field& name, const Field& place) {
    kit::JobFile& job = jobs.emplace_back(read_pods(in_file, rehearsal));
    job.name = name.json().text();
    job.place = place.place();
  };
  for (const Field& object : objects) {
    if (is_meant_as(object, "JobSet")) {
      check_kind(object, "JobSet", "jobset.x-k8s.io/v1alpha2");
      for (const Field& part : object["spec"]["replicatedJobs"].items())
        add({part["template"]["spec"], true, count_in(part["replicas"], 1)}, part["name"], part);
    } else if (is_meant_as_job(object)) {
      check_kind(object, "Job", "batch/v1");
      add({.spec = object["spec"], .services = services, .metadata = object["metadata"].json()},
          object["metadata"]["name"], object);
    }
  }
  if (!has_plain_jobs(file)) file["kind"].error("names no Job and no JobSet", "write one of them");
  return as_one_job(std::move(jobs));
}

}  // namespace muster::kubernetes
