// A CustomJob looks like this. A tuning job has the same under `trialJobSpec`, and a `studySpec` beside it.
//
//   workerPoolSpecs:
//     - replicaCount: 1
//       machineSpec: {machineType: g2-standard-24, acceleratorType: NVIDIA_L4, acceleratorCount: 2}
//       containerSpec: {imageUri: registry.invalid/trainer:1, args: [--epochs, "3"]}
//     - replicaCount: 3
//       ...
//   baseOutputDirectory: {outputUriPrefix: "gs://bucket/run"}
#include "job_file.hpp"

#include "job_parts.hpp"
#include "muster/kit/variables.hpp"
#include "settings.hpp"

namespace muster::vertex {
namespace {

using kit::Field;

constexpr std::size_t most_variables = 100;
constexpr std::size_t longest_arguments = 100'000;
constexpr std::string_view resource_keys =
    "name displayName labels encryptionSpec state createTime startTime endTime updateTime error satisfiesPzs "
    "satisfiesPzi ";

// A pool's position in the list decides its role.
constexpr std::size_t primary_pool = 0;
constexpr std::size_t worker_pool = 1;
constexpr std::size_t ps_pool = 2;
constexpr std::size_t evaluator_pool = 3;
constexpr std::size_t most_pools = 4;

bool has_bare_apostrophe(std::string_view text) {
  const auto is_bare = [](char before, char letter) { return letter == '\'' && before != '\\'; };
  return text.starts_with('\'') || std::ranges::adjacent_find(text, is_bare) != text.end();
}

// A value may refer to the variables that are listed before it.
StringMap read_variables(const Field& list) {
  const std::vector<Field> entries = list.items();
  if (entries.size() > most_variables) {
    list.error(cat("has ", entries.size(), " entries"), cat("keep at most ", most_variables));
    return {};
  }
  StringMap env;
  for (const Field& entry : entries) {
    entry.allow("name value");
    const std::string name = entry["name"].required("write {name: NAME, value: VALUE}").quoted_text();
    const std::string value = kit::expand_variables(entry["value"].quoted_text(), env);
    if (has_bare_apostrophe(value))
      entry["value"].warn("has an apostrophe, which Vertex AI has been seen to refuse", "write \\' or a double quote");
    if (!name.empty()) env[name] = value;
  }
  return env;
}

kit::Group read_program(const Field& pool, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  const Field container = pool["containerSpec"].allow("imageUri command args env");
  const Field package = pool["pythonPackageSpec"].allow("executorImageUri packageUris pythonModule args env");
  constexpr const char* choose_one = "give exactly one of containerSpec and pythonPackageSpec";
  if (container && package) pool.error("has both containerSpec and pythonPackageSpec", choose_one);
  if (!container && !package) pool.error("has no containerSpec", choose_one);
  // The image is not used, but reading it reports one that is not a single value.
  if (container) container["imageUri"].required("name the image").quoted_text();
  if (package) package["pythonModule"].required("name the module to run");

  const Field& spec = container ? container : package;
  const Strings container_command = container["command"].quoted_texts();
  const std::string python_module = package["pythonModule"].text();
  kit::Group group;
  group.command = google::choose_program(container_command, python_module, rehearsal, job);
  group.place = container["command"].place();
  group.env = read_variables(spec["env"]);
  const Strings args = spec["args"].quoted_texts();
  if (join(args, "").size() > longest_arguments)
    spec["args"].error("is too long", cat("keep it within ", longest_arguments, " characters"));
  const bool runs_module = !container;
  google::append_arguments(group.command, args, rehearsal, runs_module);
  return group;
}

void read_pool(const Field& pool, std::size_t index, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  // A job that needs a later pool writes {} for those that it skips.
  if (index != primary_pool && pool.json().items().empty()) return;
  pool.allow("machineSpec replicaCount diskSpec nfsMounts lustreMounts containerSpec pythonPackageSpec");
  check_hardware(pool);
  const Field machine = pool["machineSpec"].allow(
      "machineType acceleratorType acceleratorCount gpuPartitionSize tpuTopology minGpuDriverVersion "
      "multihostGpuNodeCount reservationAffinity");
  kit::Group group = read_program(pool, rehearsal, job);
  machine["machineType"].required("name one, such as n1-standard-4");
  group.gpus = google::count_gpus(machine["machineType"], machine["acceleratorType"], machine["acceleratorCount"]);

  const Field count = pool["replicaCount"];
  group.replicas = count.integer(1, 0, max_replicas - 1);
  if (index == primary_pool && group.replicas != 1) {
    count.error(cat("is ", count.text(), ", but the primary pool has exactly one replica"),
                "write 1, and put the other replicas in a second pool");
    group.replicas = 1;
  }
  if (index == ps_pool && contains(pool["containerSpec"]["imageUri"].json().text(), "reductionserver")) {
    job.notes.emplace_back("the reduction servers are left out");
    return;
  }
  if (index == worker_pool) job.nodes += group.replicas;
  if (index == ps_pool) job.ps = group.replicas;
  if (index == evaluator_pool) job.evaluators = group.replicas;
  job.groups.push_back(group);
}

// The service derives the AIP_*_DIR variables from baseOutputDirectory, with a folder for each trial.
void read_output_directory(const Field& base, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  base.allow("outputUriPrefix");
  const std::string prefix = google::without_trailing_slash(base["outputUriPrefix"].text());
  if (base && !prefix.starts_with("gs://"))
    base["outputUriPrefix"].error("is no Cloud Storage folder", "write gs://BUCKET/PATH");
  if (prefix.empty()) return;
  std::string folder = prefix + '/';
  if (!rehearsal.trial.empty()) folder += rehearsal.trial + '/';
  job.folders.push_back(google::in_local_storage(folder, rehearsal));
  for (kit::Group& group : job.groups) {
    group.env.insert({{"AIP_MODEL_DIR", folder + "model/"},
                      {"AIP_CHECKPOINT_DIR", folder + "checkpoints/"},
                      {"AIP_TENSORBOARD_LOG_DIR", folder + "logs/"}});
  }
}

void redirect_to_local_storage(const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  for (kit::Group& group : job.groups) {
    for (std::string& word : group.command) word = google::in_local_storage(word, rehearsal);
    for (auto& [name, value] : group.env) value = google::in_local_storage(value, rehearsal);
  }
}

// A single pool may be written without the list around it.
std::vector<Field> list_pools(const Field& list) {
  if (list.json().is_object()) return {list};
  return list.items();
}

kit::JobFile read_spec(const Field& spec, const kit::Rehearsal& rehearsal) {
  spec.allow(
      "workerPoolSpecs scheduling baseOutputDirectory serviceAccount network reservedIpRanges pscInterfaceConfig "
      "tensorboard persistentResourceId protectedArtifactLocationId enableWebAccess enableDashboardAccess experiment "
      "experimentRun models");
  check_settings(spec);
  const Field list = spec["workerPoolSpecs"];
  const std::vector<Field> pools = list_pools(list);
  if (pools.empty() || pools.size() > most_pools)
    list.error(cat("has ", pools.size(), " pools"),
               "list one to four: primary, workers, parameter servers, evaluators");
  kit::JobFile job;
  for (std::size_t index = 0; index < std::min(pools.size(), most_pools); ++index)
    read_pool(pools[index], index, rehearsal, job);
  read_output_directory(spec["baseOutputDirectory"], rehearsal, job);
  // Isolated nodes have the storage folder mounted at /gcs, so their paths work as they are written.
  if (!rehearsal.isolated) redirect_to_local_storage(rehearsal, job);
  return job;
}

kit::Parameter read_parameter(const Field& spec, kit::JobFile& job) {
  spec.allow(
      "parameterId scaleType doubleValueSpec integerValueSpec categoricalValueSpec discreteValueSpec "
      "conditionalParameterSpecs");
  const std::string name = spec["parameterId"].required("name the argument").text();
  if (spec["conditionalParameterSpecs"])
    job.notes.push_back(cat("the parameters that depend on ", name, " are left out"));
  for (const Field& category : spec["categoricalValueSpec"]["values"].items()) category.quoted_text();
  for (const char* kind : {"categoricalValueSpec", "discreteValueSpec"}) {
    if (!spec[kind]) continue;
    spec[kind].allow("values defaultValue");
    return google::read_choice(name, spec[kind]["values"]);
  }
  const bool is_integer = static_cast<bool>(spec["integerValueSpec"]);
  const Field range = is_integer ? spec["integerValueSpec"] : spec["doubleValueSpec"];
  if (range) {
    range.allow("minValue maxValue defaultValue");
    return google::read_range(name, range, spec["scaleType"], is_integer);
  }
  spec.error("has no values", "give a doubleValueSpec, integerValueSpec, categoricalValueSpec or discreteValueSpec");
  return {.name = name};
}

void read_study(const Field& file, kit::JobFile& job) {
  const Field study = file["studySpec"].required("describe the metric and the parameters");
  study.allow(
      "metrics parameters algorithm observationNoise measurementSelectionType decayCurveStoppingSpec "
      "medianAutomatedStoppingSpec convexAutomatedStoppingSpec convexStopConfig studyStoppingConfig "
      "transferLearningConfig");
  kit::Tuning tuning;
  tuning.max_trials = file["maxTrialCount"].integer(1, 1);
  study["metrics"].required("list one, with metricId and goal");
  for (const Field& metric : study["metrics"].items()) {
    metric.allow("metricId goal safetyConfig");
    const std::string name = metric["metricId"].required("name the metric").text();
    const bool maximize = google::is_maximized(metric["goal"]);
    // Every metric is checked, but the trials are ranked by the first.
    if (tuning.metric.empty()) {
      tuning.metric = name;
      tuning.maximize = maximize;
    }
  }
  study["parameters"].required("list what to tune");
  for (const Field& spec : study["parameters"].items()) {
    const kit::Parameter parameter = read_parameter(spec, job);
    tuning.parameters.push_back(parameter);
  }
  google::read_algorithm(study["algorithm"], tuning);
  job.tuning = tuning;
}

}  // namespace

bool recognises(const Field& file) {
  return file["workerPoolSpecs"] || file["jobSpec"] || file["trialJobSpec"] || file["studySpec"] ||
         file["trainingTaskInputs"] || file["baseOutputDirectory"];
}

kit::JobFile read_job(const Field& file, const kit::Rehearsal& rehearsal) {
  if (file["trainingTaskInputs"]) return read_job(file["trainingTaskInputs"], rehearsal);
  if (file["jobSpec"]) {
    file.allow(cat(resource_keys, "jobSpec webAccessUris"));
    return read_spec(file["jobSpec"], rehearsal);
  }
  const bool is_tuning_job = file["trialJobSpec"] || file["studySpec"];
  if (!is_tuning_job) return read_spec(file, rehearsal);
  file.allow(cat(resource_keys, "trialJobSpec studySpec maxTrialCount parallelTrialCount maxFailedTrialCount trials"));
  kit::JobFile job = read_spec(file["trialJobSpec"], rehearsal);
  read_study(file, job);
  return job;
}

}  // namespace muster::vertex
