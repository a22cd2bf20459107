// A PyTorchJob has a master, workers, or both. Only an elastic one can do without the master.
//
//   apiVersion: kubeflow.org/v1
//   kind: PyTorchJob
//   metadata: {name: heron}
//   spec:
//     pytorchReplicaSpecs:
//       Master: &pod
//         template: {spec: {containers: [{name: pytorch, image: trainer:1, command: [muster, run, --, python, a.py]}]}}
//       Worker: {<<: *pod, replicas: 3}
#include "kubeflow.hpp"

namespace muster::kubeflow {
namespace {

using kit::Field;

kit::Group read_replicas(const Field& role, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  role.allow("replicas restartPolicy template");
  std::ignore = role["restartPolicy"].one_of("Always OnFailure Never ExitCode");
  const int replicas = role["replicas"].integer(1, 0, max_replicas - 1);
  const Field pod = role["template"]["spec"];
  kubernetes::check_against_schema(role["template"], "PodTemplateSpec");
  const Field containers = pod["containers"];
  for (const Field& container : containers.items()) {
    if (container["name"].json().text() != "pytorch") continue;
    kit::Group group = kubernetes::read_pod(pod, container, rehearsal, job);
    group.replicas = replicas;
    return group;
  }
  containers.error("has no container called pytorch", "give the trainer's container that name");
  return {.replicas = replicas};
}

// The text of PET_NNODES. A missing bound is the other one, and if both are missing they are the number of workers.
std::string read_bounds(const Field& policy, int workers) {
  policy.allow(
      "minReplicas maxReplicas rdzvBackend rdzvPort rdzvHost rdzvId rdzvConf standalone nProcPerNode maxRestarts "
      "metrics");
  const int most =
      policy["maxReplicas"].integer(policy["minReplicas"].integer(workers, 1, max_replicas), 1, max_replicas);
  const int fewest = policy["minReplicas"].integer(most, 1, max_replicas);
  if (fewest > most) policy["minReplicas"].error("is above maxReplicas", "lower it");
  return cat(fewest, ':', most);
}

}  // namespace

kit::JobFile read_pytorch_job(const Field& object, const kit::Rehearsal& rehearsal) {
  const Field spec = object["spec"].allow("pytorchReplicaSpecs nprocPerNode elasticPolicy runPolicy");
  kubernetes::check_against_schema(spec["runPolicy"], "RunPolicy");
  const Field roles = spec["pytorchReplicaSpecs"].required("describe the Master and the Worker");
  kit::JobFile job{.distribution = "pytorchjob"};
  int masters = 0;
  int workers = 0;
  for (const Field& role : roles.members()) {
    const std::string name = upper(role.key());
    if (name != "MASTER" && name != "WORKER") {
      role.error("is not a role of a PyTorchJob", kit::suggest(role.key(), {"Master", "Worker"}));
      continue;
    }
    kit::Group group = read_replicas(role, rehearsal, job);
    if (name == "WORKER") {
      workers = group.replicas;
      job.groups.push_back(group);
      continue;
    }
    if (group.replicas != 1)
      role["replicas"].error(cat("is ", group.replicas, ", but there is exactly one master"),
                             "write 1, and make the others workers");
    masters = 1;
    group.replicas = 1;
    job.groups.insert(job.groups.begin(), group);
  }
  if (roles && masters + workers == 0) roles.error("has no pods", "describe the Master and the Worker");
  job.nodes = std::max(1, masters + workers);

  const Field elastic = spec["elasticPolicy"];
  spec["nprocPerNode"].quoted_text();
  job.settings["processes"] = read_process_count(spec["nprocPerNode"] ? spec["nprocPerNode"] : elastic["nProcPerNode"]);
  if (elastic) job.settings["bounds"] = read_bounds(elastic, std::max(1, workers));
  if (masters > 0 || workers == 0) return job;

  job.settings["master"] = "false";
  if (!elastic && workers > 1)
    roles.warn("has no Master, so the workers are told of no rank and no address",
               "make one of them the Master, or add an elasticPolicy");
  const Strings bounds = split(job.settings["bounds"], ":");
  if (elastic && (workers < parse_integer(bounds.front()) || workers > parse_integer(bounds.back())))
    elastic.error(cat("is for ", join(bounds, " to "), " workers, but there are ", workers),
                  "make the range hold them");
  return job;
}

}  // namespace muster::kubeflow
