// A TrainJob changes what its runtime sets out. The runtime is mostly in the cluster, and then only its name is known.
//
//   apiVersion: trainer.kubeflow.org/v1alpha1
//   kind: TrainJob
//   metadata: {name: heron}
//   spec:
//     runtimeRef: {name: torch-distributed}
//     trainer: {numNodes: 2, command: [muster, run, --, python, train.py]}
#include "kubeflow.hpp"
#include "rules.hpp"

namespace muster::kubeflow {
namespace {

using kit::Field;

std::optional<Field> find_runtime(const Field& reference, const std::vector<Field>& objects) {
  const std::string kind = reference["kind"].one_of("ClusterTrainingRuntime TrainingRuntime");
  for (const Field& object : objects) {
    const bool has_name = object["metadata"]["name"].json().text() == reference["name"].json().text();
    const std::string& its_kind = object["kind"].json().text();
    if (!has_name || !its_kind.ends_with("TrainingRuntime")) continue;
    if (its_kind == (kind.empty() ? "ClusterTrainingRuntime" : kind)) return object["spec"];
    reference["kind"].warn("does not match the runtime of that name in this file", "write " + its_kind);
  }
  return std::nullopt;
}

// The trainer is the container called `node`, in whichever of the runtime's jobs.
std::optional<Field> find_trainer(const Field& runtime) {
  for (const Field& job : runtime["template"]["spec"]["replicatedJobs"].items()) {
    for (const Field& container : job["template"]["spec"]["template"]["spec"]["containers"].items()) {
      if (container["name"].json().text() == "node") return container;
    }
  }
  return std::nullopt;
}

// The runtime's mlPolicy says it. Without one, the names of Kubeflow's own runtimes give it away.
std::string framework_of(const Field& policy, const std::string& runtime_name, kit::JobFile& job) {
  const Strings frameworks = {"torch", "jax", "mpi", "flux", "xgboost"};
  for (const std::string& framework : frameworks) {
    if (policy[framework]) return framework;
  }
  if (runtime_name.starts_with("deepspeed-") || runtime_name.starts_with("mlx-")) return "mpi";
  for (const std::string& framework : frameworks) {
    if (runtime_name.starts_with(framework)) return framework;
  }
  job.notes.push_back(cat("the runtime ", runtime_name, " is taken for one of PyTorch"));
  return "torch";
}

void check_trainer(const Field& trainer) {
  const StringMap types = {{"image", "string"}, {"command", "[]string"}, {"args", "[]string"},
                           {"env", "[]EnvVar"}, {"numNodes", "int32"},   {"resourcesPerNode", "ResourceRequirements"}};
  for (const auto& [key, type] : types) kubernetes::check_against_schema(trainer[key], type);
}

// Without GPUs, Trainer itself turns `auto` into the number of cores that the pod asks for.
std::string processes_per_node(const Field& own, const Field& of_runtime, const Field& resources) {
  constexpr double most_processes = 1024;
  std::string count = read_process_count(own ? own : of_runtime);
  if (parse_integer(count)) return count;
  if (own && !count.empty()) own.warn("is no number, which Trainer refuses from release 2.2 on", "leave it out");
  if (count == "gpu" || (count != "cpu" && kubernetes::count_gpus(resources) > 0)) return count;
  const Field cores = resources["requests"]["cpu"] ? resources["requests"]["cpu"] : resources["limits"]["cpu"];
  const double asked = kubernetes::read_quantity(cores.json().text()).value_or(1);
  return cat(static_cast<int>(std::clamp(std::ceil(asked), 1.0, most_processes)));
}

void check_reserved_variables(const Field& list) {
  const Strings reserved = {"PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT"};
  for (const Field& entry : list.items()) {
    const std::string& name = entry["name"].json().text();
    if (std::ranges::count(reserved, name) > 0)
      entry["name"].error(cat("is ", name, ", which the runtime sets"),
                          "remove it, and use numNodes or numProcPerNode");
  }
}

}  // namespace

kit::JobFile read_train_job(const Field& object, const std::vector<Field>& objects, const kit::Rehearsal& rehearsal) {
  const Field spec = object["spec"].allow(
      "runtimeRef trainer initializer runtimePatches podSpecOverrides podTemplateOverrides labels annotations suspend "
      "managedBy activeDeadlineSeconds");
  const Field reference = spec["runtimeRef"].allow("name kind apiGroup");
  const std::string runtime_name =
      reference["name"].required("name a runtime, such as torch-distributed").quoted_text();
  const Field trainer = spec["trainer"].allow("image command args env numNodes numProcPerNode resourcesPerNode");
  check_trainer(trainer);
  const Json nothing;
  const Field runtime = find_runtime(reference, objects).value_or(reference.holding(nothing));
  const Field container = find_trainer(runtime).value_or(reference.holding(nothing));
  const Field policy = runtime["mlPolicy"];

  kit::JobFile job;
  job.nodes = trainer["numNodes"].integer(policy["numNodes"].integer(1, 1, max_replicas), 1, max_replicas);
  kit::Group group = kubernetes::read_container(trainer, container, rehearsal, job);
  group.replicas = job.nodes;
  const Field resources = trainer["resourcesPerNode"] ? trainer["resourcesPerNode"] : container["resources"];
  group.gpus = kubernetes::count_gpus(resources);
  job.groups = {group};
  job.settings["processes"] =
      processes_per_node(trainer["numProcPerNode"], policy["torch"]["numProcPerNode"], resources);

  const std::string framework = framework_of(policy, runtime_name, job);
  job.distribution = framework == "jax" ? "jax" : "trainer";
  if (framework == "torch") check_reserved_variables(trainer["env"]);
  if (framework != "torch" && framework != "jax") job.settings["runtime"] = framework;
  if (spec["initializer"]) job.notes.emplace_back("the initializers are left out, so nothing is downloaded");
  if (spec["runtimePatches"] || spec["podSpecOverrides"] || spec["podTemplateOverrides"])
    job.notes.emplace_back("the changes to the runtime's pods are left out");
  return job;
}

}  // namespace muster::kubeflow
