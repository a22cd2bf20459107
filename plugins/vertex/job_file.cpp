#include "job_file.hpp"

#include "job_parts.hpp"

namespace muster::vertex {
namespace {

using kit::Field;

constexpr std::size_t most_variables = 100;
constexpr std::size_t longest_arguments = 100'000;
constexpr std::string_view resource_keys =
    "name displayName labels encryptionSpec state createTime startTime endTime updateTime error satisfiesPzs "
    "satisfiesPzi ";

// $(NAME) is an earlier variable. An unknown name stays, and $$( is $(.
std::string expand(std::string_view text, const StringMap& earlier) {
  std::string out;
  while (!text.empty() && out.size() < longest_arguments) {
    const auto close = text.starts_with("$(") ? text.find(')') : std::string_view::npos;
    const auto known = close == std::string_view::npos ? earlier.end() : earlier.find(text.substr(2, close - 2));
    const bool escaped = text.starts_with("$$(");
    out += known != earlier.end() ? known->second : std::string(text.substr(escaped ? 1 : 0, escaped ? 2 : 1));
    text.remove_prefix(known != earlier.end() ? close + 1 : 1 + (escaped ? 2 : 0));
  }
  return out.append(text);
}

StringMap read_variables(const Field& list) {
  const std::vector<Field> entries = list.items();
  if (entries.size() > most_variables) {
    list.error(cat("has ", entries.size(), " entries"), cat("keep at most ", most_variables));
    return {};
  }
  StringMap env;
  for (const Field& entry : entries) {
    const std::string name = entry.allow("name value")["name"].required("write {name: NAME, value: VALUE}").text();
    const std::string value = expand(entry["value"].text(), env);
    if (!name.empty()) env[name] = value;
  }
  return env;
}

kit::Group read_program(const Field& pool, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  const Field container = pool["containerSpec"].allow("imageUri command args env");
  const Field package = pool["pythonPackageSpec"].allow("executorImageUri packageUris pythonModule args env");
  if (static_cast<bool>(container) == static_cast<bool>(package))
    pool.error(container ? "has both containerSpec and pythonPackageSpec" : "has no containerSpec",
               "give exactly one of containerSpec and pythonPackageSpec");
  if (container) container["imageUri"].required("name the image").text();
  if (package) package["pythonModule"].required("name the module to run");

  const Field& spec = container ? container : package;
  kit::Group group{
      .command = google::choose_program(container["command"].texts(), package["pythonModule"].text(), rehearsal, job),
      .place = container["command"].place(),
      .env = read_variables(spec["env"])};
  Strings args = spec["args"].texts();
  if (join(args, "").size() > longest_arguments)
    spec["args"].error("is too long", cat("keep it within ", longest_arguments, " characters"));
  std::ranges::move(google::trial_arguments(rehearsal, !container), std::back_inserter(args));
  if (!group.command.empty()) std::ranges::move(args, std::back_inserter(group.command));
  return group;
}

void read_pool(const Field& pool, std::size_t index, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  if (index > 0 && pool.json().items().empty()) return;  // {} skips a pool.
  pool.allow("machineSpec replicaCount diskSpec nfsMounts lustreMounts containerSpec pythonPackageSpec");
  pool["diskSpec"].allow("bootDiskType bootDiskSizeGb")["bootDiskSizeGb"].integer(1, 1);
  const Field machine = pool["machineSpec"].allow(
      "machineType acceleratorType acceleratorCount gpuPartitionSize tpuTopology minGpuDriverVersion "
      "multihostGpuNodeCount "
      "reservationAffinity");
  kit::Group group = read_program(pool, rehearsal, job);
  group.gpus = google::count_gpus(machine["machineType"].required("name one, such as n1-standard-4"),
                                  machine["acceleratorType"], machine["acceleratorCount"]);
  group.replicas = pool["replicaCount"].integer(1, 0, max_replicas - 1);
  if (index == 0 && std::exchange(group.replicas, 1) != 1) {
    pool["replicaCount"].error(
        cat("is ", pool["replicaCount"].text(), ", but the primary pool has exactly one replica"),
        "write 1, and put the other replicas in a second pool");
  }
  if (index == 2 && contains(pool["containerSpec"]["imageUri"].json().text(), "reductionserver")) {
    job.notes.emplace_back("the reduction servers are left out");
    return;
  }
  if (index == 1) job.nodes += group.replicas;
  if (index >= 2) (index == 2 ? job.ps : job.evaluators) = group.replicas;
  job.groups.push_back(group);
}

void set_folders(const Field& base, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  const std::string prefix = Habits{}.locate(base.allow("outputUriPrefix")["outputUriPrefix"].text());
  if (base && !prefix.starts_with("gs://"))
    base["outputUriPrefix"].error("is no Cloud Storage folder", "write gs://BUCKET/PATH");
  const std::string folder = cat(prefix, '/', rehearsal.trial, rehearsal.trial.empty() ? "" : "/");
  if (!prefix.empty()) job.folders.push_back(google::in_local_storage(folder, rehearsal));
  for (kit::Group& group : job.groups) {
    if (!prefix.empty()) {
      group.env.insert({{"AIP_MODEL_DIR", folder + "model/"},
                        {"AIP_CHECKPOINT_DIR", folder + "checkpoints/"},
                        {"AIP_TENSORBOARD_LOG_DIR", folder + "logs/"}});
    }
    if (rehearsal.isolated) continue;  // /gcs is there.
    for (std::string& word : group.command) word = google::in_local_storage(word, rehearsal);
    for (auto& [name, value] : group.env) value = google::in_local_storage(value, rehearsal);
  }
}

kit::JobFile read_spec(const Field& spec, const kit::Rehearsal& rehearsal) {
  constexpr std::size_t most_pools = 4;
  spec.allow(
      "workerPoolSpecs scheduling baseOutputDirectory serviceAccount network reservedIpRanges pscInterfaceConfig "
      "tensorboard "
      "persistentResourceId protectedArtifactLocationId enableWebAccess enableDashboardAccess experiment experimentRun "
      "models");
  spec["scheduling"].allow("timeout restartJobOnWorkerRestart strategy disableRetries maxWaitDuration");
  const Field list = spec["workerPoolSpecs"];
  const std::vector<Field> pools = list.json().is_object() ? std::vector{list} : list.items();
  if (pools.empty() || pools.size() > most_pools)
    list.error(cat("has ", pools.size(), " pools"),
               "list one to four: primary, workers, parameter servers, evaluators");
  kit::JobFile job;
  for (std::size_t index = 0; index < std::min(pools.size(), most_pools); ++index)
    read_pool(pools[index], index, rehearsal, job);
  set_folders(spec["baseOutputDirectory"], rehearsal, job);
  return job;
}

kit::Parameter read_parameter(const Field& spec, kit::JobFile& job) {
  spec.allow(
      "parameterId scaleType doubleValueSpec integerValueSpec categoricalValueSpec discreteValueSpec "
      "conditionalParameterSpecs");
  const std::string name = spec["parameterId"].required("name the argument").text();
  if (spec["conditionalParameterSpecs"])
    job.notes.push_back(cat("the parameters that depend on ", name, " are left out"));
  for (const char* kind : {"categoricalValueSpec", "discreteValueSpec"}) {
    if (spec[kind]) return google::read_choice(name, spec[kind].allow("values defaultValue")["values"]);
  }
  const Field range = spec["integerValueSpec"] ? spec["integerValueSpec"] : spec["doubleValueSpec"];
  if (range)
    return google::read_range(name, range.allow("minValue maxValue defaultValue"), spec["scaleType"],
                              static_cast<bool>(spec["integerValueSpec"]));
  spec.error("has no values", "give a doubleValueSpec, integerValueSpec, categoricalValueSpec or discreteValueSpec");
  return {name};
}

void read_study(const Field& file, kit::JobFile& job) {
  const Field study = file["studySpec"].required("describe the metric and the parameters");
  study.allow(
      "metrics parameters algorithm observationNoise measurementSelectionType decayCurveStoppingSpec "
      "medianAutomatedStoppingSpec convexAutomatedStoppingSpec convexStopConfig studyStoppingConfig "
      "transferLearningConfig");
  kit::Tuning& tuning = job.tuning.emplace();
  tuning.max_trials = file["maxTrialCount"].integer(1, 1);
  for (const Field& metric : study["metrics"].required("list one, with metricId and goal").items()) {
    const std::string name = metric.allow("metricId goal safetyConfig")["metricId"].required("name the metric").text();
    const bool maximize = metric["goal"].one_of("MAXIMIZE MINIMIZE GOAL_TYPE_UNSPECIFIED") != "MINIMIZE";
    if (tuning.metric.empty()) std::tie(tuning.metric, tuning.maximize) = std::pair(name, maximize);
  }
  for (const Field& parameter : study["parameters"].required("list what to tune").items())
    tuning.parameters.push_back(read_parameter(parameter, job));
  google::read_algorithm(study["algorithm"], tuning);
}

}  // namespace

bool recognises(const Field& file) {
  return std::ranges::any_of(
      Strings{"workerPoolSpecs", "jobSpec", "trialJobSpec", "studySpec", "trainingTaskInputs", "baseOutputDirectory"},
      [&](const std::string& key) { return static_cast<bool>(file[key]); });
}

kit::JobFile read_job(const Field& file, const kit::Rehearsal& rehearsal) {
  if (file["trainingTaskInputs"]) return read_job(file["trainingTaskInputs"], rehearsal);
  if (file["jobSpec"]) return read_spec(file.allow(cat(resource_keys, "jobSpec webAccessUris"))["jobSpec"], rehearsal);
  if (!file["trialJobSpec"] && !file["studySpec"]) return read_spec(file, rehearsal);
  file.allow(cat(resource_keys, "trialJobSpec studySpec maxTrialCount parallelTrialCount maxFailedTrialCount trials"));
  kit::JobFile job = read_spec(file["trialJobSpec"], rehearsal);
  read_study(file, job);
  return job;
}

}  // namespace muster::vertex
