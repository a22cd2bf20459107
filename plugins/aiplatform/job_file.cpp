// A job file looks like this. Each role has three keys that begin with its name: workerType, workerCount, workerConfig.
//
//   trainingInput:
//     scaleTier: CUSTOM
//     masterType: n1-standard-8
//     masterConfig: {imageUri: registry.invalid/trainer:1, acceleratorConfig: {type: NVIDIA_TESLA_T4, count: 1}}
//     workerType: n1-standard-8
//     workerCount: 2
//     jobDir: gs://bucket/run
#include "job_file.hpp"

#include "job_parts.hpp"

namespace muster::aiplatform {
namespace {

using kit::Field;

// The machines that a scale tier stands for, besides the master.
struct Tier {
  int workers = 0;
  int ps = 0;
  int master_gpus = 0;
};

Tier tier_named(const std::string& name) {
  if (name == "BASIC_GPU") return {.master_gpus = 1};
  if (name == "STANDARD_1") return {.workers = 4, .ps = 3};
  if (name == "PREMIUM_1") return {.workers = 19, .ps = 11};
  return {};
}

// The service's own names, such as standard_gpu, have no dash, and Compute Engine's, such as n1-standard-8, do.
bool is_legacy_name(const std::string& machine) { return !contains(machine, "-"); }

int count_gpus(const Field& machine, const Field& accelerator) {
  static const std::map<std::string, int> legacy = {
      {"standard", 0},         {"large_model", 0},          {"complex_model_s", 0},
      {"complex_model_m", 0},  {"complex_model_l", 0},      {"cloud_tpu", 0},
      {"standard_gpu", 1},     {"complex_model_m_gpu", 4},  {"complex_model_l_gpu", 8},
      {"standard_p100", 1},    {"complex_model_m_p100", 4}, {"standard_v100", 1},
      {"large_model_v100", 1}, {"complex_model_m_v100", 4}, {"complex_model_l_v100", 8}};
  const auto known = legacy.find(machine.json().text());
  if (known == legacy.end()) return google::count_gpus(machine, accelerator["type"], accelerator["count"]);
  if (accelerator && known->first != "cloud_tpu")
    accelerator.error(cat("cannot go with the machine type ", known->first),
                      "remove it, or use a type such as n1-standard-8");
  return known->second;
}

// The service refuses a job that mixes the two kinds of machine names.
void check_machine_naming(const Field& machine, const std::string& master_type) {
  const std::string& type = machine.json().text();
  if (!machine || master_type.empty() || type == "cloud_tpu") return;
  if (is_legacy_name(type) == is_legacy_name(master_type)) return;
  machine.error(cat("is ", excerpt(type), " and masterType is ", excerpt(master_type)),
                "use legacy names for all roles, or Compute Engine's for all");
}

// `role` is the beginning of its keys, such as "worker" for workerType and workerConfig.
void read_role(const Field& input, const std::string& role, int replicas, const kit::Rehearsal& rehearsal,
               kit::JobFile& job) {
  const Field config = input[role + "Config"];
  config.allow("imageUri acceleratorConfig containerCommand containerArgs diskConfig tpuTfVersion");
  const Field machine = input[role + "Type"];
  check_machine_naming(machine, input["masterType"].json().text());
  const bool has_own_command = config["containerCommand"] || config["containerArgs"];
  if (has_own_command && input["args"])
    input["args"].error(cat("cannot go with the containerCommand or containerArgs of ", role, "Config"),
                        "use one style");

  kit::Group group{.replicas = replicas, .place = config["containerCommand"].place()};
  const Strings container_command = config["containerCommand"].texts();
  const std::string python_module = input["pythonModule"].text();
  group.command = google::choose_program(container_command, python_module, rehearsal, job);

  const Field accelerator = config["acceleratorConfig"];
  accelerator.allow("count type");
  group.gpus = count_gpus(machine, accelerator);

  const Field args = has_own_command ? config["containerArgs"] : input["args"];
  const bool runs_module = static_cast<bool>(input["pythonModule"]);
  google::append_arguments(group.command, args.texts(), rehearsal, runs_module);
  for (std::string& word : group.command) word = google::in_local_storage(word, rehearsal);
  if (replicas > 0) job.groups.push_back(group);
}

// Only the tier CUSTOM lets the file choose a role's machines. Every other tier has `count_in_tier` of them.
int count_of_role(const Field& input, const std::string& role, bool is_custom, int count_in_tier) {
  const Field type = input[role + "Type"];
  const Field count = input[role + "Count"];
  for (const Field& field : {type, count}) {
    if (field && !is_custom) field.error("needs the scale tier CUSTOM", "write `scaleTier: CUSTOM`");
  }
  int replicas = 1;
  if (role != "master") replicas = count.integer(0, 0, max_replicas - 1);
  if (!is_custom) return count_in_tier;
  if (type || replicas == 0) return replicas;
  if (role == "master") {
    type.warn("is missing", "name a machine type here, or pass --master-machine-type to gcloud");
  } else {
    type.error("is missing", "name a machine type, such as n1-standard-4");
  }
  return replicas;
}

// The primary is called `chief` on request, and from runtime version 2.1 on. A custom container has no runtime version,
// which counts as 0.0 here.
bool primary_is_chief(const Field& input) {
  const Strings version = split(input["runtimeVersion"].text() + ".0.0", ".");
  if (upper(input["useChiefInTfConfig"].text()) == "TRUE") return true;
  const std::int64_t major_version = parse_integer(version[0]).value_or(0);
  const std::int64_t minor_version = parse_integer(version[1]).value_or(0);
  return major_version > 2 || (major_version == 2 && minor_version >= 1);
}

kit::Tuning read_tuning(const Field& spec) {
  spec.allow(
      "goal params maxTrials maxParallelTrials maxFailedTrials hyperparameterMetricTag resumePreviousJobId "
      "enableTrialEarlyStopping algorithm");
  kit::Tuning tuning;
  tuning.metric = spec["hyperparameterMetricTag"].text("training/hptuning/metric");
  tuning.maximize = google::is_maximized(spec["goal"]);
  tuning.max_trials = spec["maxTrials"].integer(1, 1);
  spec["params"].required("list what to tune");
  for (const Field& parameter : spec["params"].items()) {
    parameter.allow("parameterName type minValue maxValue categoricalValues discreteValues scaleType");
    const std::string name = parameter["parameterName"].required("name the argument").text();
    parameter["type"].required("write DOUBLE, INTEGER, CATEGORICAL or DISCRETE");
    const std::string type = parameter["type"].one_of("DOUBLE INTEGER CATEGORICAL DISCRETE");
    if (type == "DOUBLE" || type == "INTEGER") {
      const bool is_integer = type == "INTEGER";
      tuning.parameters.push_back(google::read_range(name, parameter, parameter["scaleType"], is_integer));
    } else if (type == "DISCRETE") {
      tuning.parameters.push_back(google::read_choice(name, parameter["discreteValues"]));
    } else if (type == "CATEGORICAL") {
      tuning.parameters.push_back(google::read_choice(name, parameter["categoricalValues"]));
    }
  }
  google::read_algorithm(spec["algorithm"], tuning);
  return tuning;
}

// Each trial of a tuning job gets a folder of its own below jobDir.
void read_job_dir(const Field& job_dir, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  const std::string uri = google::without_trailing_slash(job_dir.text());
  if (uri.empty()) return;
  std::string folder = google::in_local_storage(uri, rehearsal);
  if (!rehearsal.trial.empty()) folder += "/" + rehearsal.trial;
  job.folders = {folder};
  job.settings["job_dir"] = folder;
}

}  // namespace

bool recognises(const Field& file) { return file["trainingInput"] || file["scaleTier"] || file["masterType"]; }

kit::JobFile read_job(const Field& file, const kit::Rehearsal& rehearsal) {
  const bool is_wrapped = static_cast<bool>(file["trainingInput"]);
  if (is_wrapped) file.allow("trainingInput jobId labels");
  const Field input = is_wrapped ? file["trainingInput"] : file;
  input.allow(
      "scaleTier masterType masterConfig workerType workerCount workerConfig parameterServerType parameterServerCount "
      "parameterServerConfig evaluatorType evaluatorCount evaluatorConfig packageUris pythonModule args "
      "hyperparameters region jobDir runtimeVersion pythonVersion useChiefInTfConfig scheduling network "
      "serviceAccount encryptionConfig enableWebAccess");
  const std::string tier_name = input["scaleTier"].one_of("BASIC BASIC_GPU BASIC_TPU STANDARD_1 PREMIUM_1 CUSTOM");
  const Tier tier = tier_named(tier_name);
  const bool is_custom = tier_name == "CUSTOM";

  kit::JobFile job;
  const int masters = count_of_role(input, "master", is_custom, 1);
  const int workers = count_of_role(input, "worker", is_custom, tier.workers);
  job.nodes = masters + workers;
  job.ps = count_of_role(input, "parameterServer", is_custom, tier.ps);
  job.evaluators = count_of_role(input, "evaluator", is_custom, 0);
  job.settings["primary"] = primary_is_chief(input) ? "chief" : "master";
  job.settings["scale_tier"] = tier_name.empty() ? "BASIC" : tier_name;

  read_role(input, "master", masters, rehearsal, job);
  read_role(input, "worker", workers, rehearsal, job);
  read_role(input, "parameterServer", job.ps, rehearsal, job);
  read_role(input, "evaluator", job.evaluators, rehearsal, job);
  job.groups.front().gpus += tier.master_gpus;
  read_job_dir(input["jobDir"], rehearsal, job);
  if (input["hyperparameters"]) job.tuning = read_tuning(input["hyperparameters"]);
  return job;
}

}  // namespace muster::aiplatform
