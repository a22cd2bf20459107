#include "job_file.hpp"

#include "job_parts.hpp"

namespace muster::aiplatform {
namespace {

using kit::Field;

struct Tier {
  int workers = 0;
  int ps = 0;
  int gpus = 0;
};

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

// `role` begins the keys of its type, count and config.
void read_role(const Field& input, const std::string& role, int replicas, const kit::Rehearsal& rehearsal,
               kit::JobFile& job) {
  const Field config =
      input[role + "Config"].allow("imageUri acceleratorConfig containerCommand containerArgs diskConfig tpuTfVersion");
  const Field machine = input[role + "Type"];
  const std::string master = input["masterType"].json().text();
  if (machine && !master.empty() && machine.json().text() != "cloud_tpu" &&
      is_legacy_name(machine.json().text()) != is_legacy_name(master))
    machine.error(cat("is ", excerpt(machine.json().text()), " and masterType is ", excerpt(master)),
                  "use legacy names for all roles, or Compute Engine's for all");
  const bool own_words = config["containerCommand"] || config["containerArgs"];
  if (own_words && input["args"])
    input["args"].error(cat("cannot go with the containerCommand or containerArgs of ", role, "Config"),
                        "use one style");

  kit::Group group{.replicas = replicas,
                   .command = google::choose_program(config["containerCommand"].texts(), input["pythonModule"].text(),
                                                     rehearsal, job),
                   .place = config["containerCommand"].place(),
                   .gpus = count_gpus(machine, config["acceleratorConfig"].allow("count type"))};
  Strings args = (own_words ? config["containerArgs"] : input["args"]).texts();
  std::ranges::move(google::trial_arguments(rehearsal, static_cast<bool>(input["pythonModule"])),
                    std::back_inserter(args));
  if (!group.command.empty()) std::ranges::move(args, std::back_inserter(group.command));
  for (std::string& word : group.command) word = google::in_local_storage(word, rehearsal);
  if (replicas > 0) job.groups.push_back(group);
}

int count_of_role(const Field& input, const std::string& role, bool custom, int of_tier) {
  for (const Field& field : {input[role + "Type"], input[role + "Count"]}) {
    if (field && !custom) field.error("needs the scale tier CUSTOM", "write `scaleTier: CUSTOM`");
  }
  const int count = role == "master" ? 1 : input[role + "Count"].integer(0, 0, max_replicas - 1);
  if (custom && count > 0) input[role + "Type"].required("name a machine type, such as n1-standard-4");
  return custom ? count : of_tier;
}

// A custom container has no runtime version.
bool says_chief(const Field& input) {
  const Strings version = split(input["runtimeVersion"].text() + ".0.0", ".");
  return upper(input["useChiefInTfConfig"].text()) == "TRUE" ||
         std::pair(parse_integer(version[0]).value_or(0), parse_integer(version[1]).value_or(0)) >=
             std::pair<std::int64_t, std::int64_t>(2, 1);
}

kit::Tuning read_tuning(const Field& spec) {
  spec.allow(
      "goal params maxTrials maxParallelTrials maxFailedTrials hyperparameterMetricTag resumePreviousJobId "
      "enableTrialEarlyStopping algorithm");
  kit::Tuning tuning{.metric = spec["hyperparameterMetricTag"].text("training/hptuning/metric"),
                     .maximize = spec["goal"].one_of("MAXIMIZE MINIMIZE GOAL_TYPE_UNSPECIFIED") != "MINIMIZE",
                     .max_trials = spec["maxTrials"].integer(1, 1)};
  for (const Field& parameter : spec["params"].required("list what to tune").items()) {
    parameter.allow("parameterName type minValue maxValue categoricalValues discreteValues scaleType");
    const std::string name = parameter["parameterName"].required("name the argument").text();
    const std::string type = parameter["type"]
                                 .required("write DOUBLE, INTEGER, CATEGORICAL or DISCRETE")
                                 .one_of("DOUBLE INTEGER CATEGORICAL DISCRETE");
    if (type == "DOUBLE" || type == "INTEGER") {
      tuning.parameters.push_back(google::read_range(name, parameter, parameter["scaleType"], type == "INTEGER"));
    } else if (!type.empty()) {
      tuning.parameters.push_back(
          google::read_choice(name, parameter[type == "DISCRETE" ? "discreteValues" : "categoricalValues"]));
    }
  }
  google::read_algorithm(spec["algorithm"], tuning);
  return tuning;
}

}  // namespace

bool recognises(const Field& file) { return file["trainingInput"] || file["scaleTier"] || file["masterType"]; }

kit::JobFile read_job(const Field& file, const kit::Rehearsal& rehearsal) {
  static const std::map<std::string, Tier> tiers = {
      {"BASIC_GPU", {0, 0, 1}}, {"STANDARD_1", {4, 3}}, {"PREMIUM_1", {19, 11}}};
  const Field input = file["trainingInput"] ? file.allow("trainingInput jobId labels")["trainingInput"] : file;
  input.allow(
      "scaleTier masterType masterConfig workerType workerCount workerConfig parameterServerType parameterServerCount "
      "parameterServerConfig evaluatorType evaluatorCount evaluatorConfig packageUris pythonModule args "
      "hyperparameters region "
      "jobDir runtimeVersion pythonVersion useChiefInTfConfig scheduling network serviceAccount encryptionConfig "
      "enableWebAccess");
  const std::string name = input["scaleTier"].one_of("BASIC BASIC_GPU BASIC_TPU STANDARD_1 PREMIUM_1 CUSTOM");
  const Tier tier = tiers.contains(name) ? tiers.at(name) : Tier{};
  const bool custom = name == "CUSTOM";

  kit::JobFile job{
      .nodes = count_of_role(input, "master", custom, 1) + count_of_role(input, "worker", custom, tier.workers),
      .ps = count_of_role(input, "parameterServer", custom, tier.ps),
      .evaluators = count_of_role(input, "evaluator", custom, 0),
      .settings = {{"primary", says_chief(input) ? "chief" : "master"}, {"scale_tier", name.empty() ? "BASIC" : name}}};
  read_role(input, "master", 1, rehearsal, job);
  read_role(input, "worker", job.nodes - 1, rehearsal, job);
  read_role(input, "parameterServer", job.ps, rehearsal, job);
  read_role(input, "evaluator", job.evaluators, rehearsal, job);
  job.groups.front().gpus += tier.gpus;
  if (const std::string folder = Habits{}.locate(input["jobDir"].text()); !folder.empty()) {
    job.folders = {google::in_local_storage(folder, rehearsal) +
                   (rehearsal.trial.empty() ? "" : "/" + rehearsal.trial)};
    job.settings["job_dir"] = job.folders.front();
  }
  if (input["hyperparameters"]) job.tuning = read_tuning(input["hyperparameters"]);
  return job;
}

}  // namespace muster::aiplatform
