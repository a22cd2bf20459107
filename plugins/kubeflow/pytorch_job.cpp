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

constexpr std::string_view container_keys =
    "name image command args env envFrom resources workingDir ports volumeMounts volumeDevices imagePullPolicy "
    "securityContext lifecycle livenessProbe readinessProbe startupProbe resizePolicy restartPolicy restartPolicyRules "
    "stdin stdinOnce tty terminationMessagePath terminationMessagePolicy";

kit::Group read_replicas(const Field& role, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  role.allow("replicas restartPolicy template");
  std::ignore = role["restartPolicy"].one_of("Always OnFailure Never ExitCode");
  const int replicas = role["replicas"].integer(1, 0, max_replicas - 1);
  const Field pod = role["template"]["spec"];
  role["template"].allow("metadata spec");
  if (pod["initContainers"]) job.notes.push_back(cat("the initContainers of the ", role.key(), " are not run"));
  const Field containers = pod["containers"];
  for (const Field& container : containers.items()) {
    if (container["name"].json().text() != "pytorch") continue;
    container.allow(container_keys);
    container["image"].required("name the image");
    for (const char* key : {"workingDir", "envFrom"}) {
      if (container[key]) job.notes.push_back(cat("the ", key, " of the ", role.key(), " has no effect here"));
    }
    const Json nothing;
    kit::Group group = read_container(container, container.holding(nothing), rehearsal, job);
    group.replicas = replicas;
    group.gpus = count_gpus(container["resources"]);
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

bool runs_muster(const kit::Group& group) { return contains(join(group.command, " "), "muster "); }

}  // namespace

kit::JobFile read_pytorch_job(const Field& object, const kit::Rehearsal& rehearsal) {
  const Field spec = object["spec"].allow("pytorchReplicaSpecs nprocPerNode elasticPolicy runPolicy");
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
  const std::string fixed = cat(workers, ':', workers);
  if (elastic && job.settings["bounds"] != fixed && runs_muster(job.groups.front())) {
    elastic.error("lets the number of pods vary, but Muster needs it fixed",
                  cat("set minReplicas and maxReplicas to ", workers, ", and pass --min-nodes to go on with fewer"));
  }
  return job;
}

}  // namespace muster::kubeflow
