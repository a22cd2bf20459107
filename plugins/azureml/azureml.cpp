// The plugin's entry points, and what a job's variables say apart from its cluster:
//
//   AZUREML_RUN_ID=calm_boat_3x7
//   AZURE_ML_INPUT_data=/mnt/azureml/cr/j/1f/cap/data-capability/wd/INPUT_data
//   AZURE_ML_OUTPUT_model=/mnt/azureml/cr/j/1f/cap/data-capability/wd/model
//   AZUREML_SWEEP_lr=0.01
//   MLFLOW_TRACKING_URI=azureml://region.api.invalid/mlflow/v1.0/subscriptions/.../workspaces/team?
#include "azureml.hpp"

#include "job_file.hpp"

namespace muster::azureml {
namespace {

// A path's variable has the name in the case that the job declared, and may come a second time in upper case. That
// copy is dropped.
StringMap data_paths(const kit::Host& host, std::string_view prefix) {
  const StringMap all = host.with_prefix(prefix);
  StringMap paths = all;
  for (const auto& [name, path] : all) {
    const auto upper_case = paths.find(upper(name));
    if (upper_case != paths.end() && upper_case->first != name && upper_case->second == path) paths.erase(upper_case);
  }
  return paths;
}

// Inputs also come as AZUREML_DATAREFERENCE_*. That adds the inputs that only it has, and it restores the declared case
// of those that AZURE_ML_INPUT_* has in upper case alone.
StringMap input_paths(const kit::Host& host) {
  StringMap inputs = data_paths(host, "AZURE_ML_INPUT_");
  for (const auto& [name, path] : data_paths(host, "AZUREML_DATAREFERENCE_")) {
    if (inputs.contains(name)) continue;
    inputs.erase(upper(name));
    inputs[name] = path;
  }
  return inputs;
}

// The path of the first of `names`, which are in upper case, that is an output of the job.
std::string first_output(const Topology& topology, const Strings& names) {
  for (const std::string& wanted : names) {
    for (const auto& [name, path] : topology.outputs) {
      if (upper(name) == wanted) return path;
    }
  }
  return {};
}

Folders folders(const kit::Host& host, const Topology& topology) {
  const std::string working = host.env("AZUREML_CR_EXECUTION_WORKING_DIR_PATH");
  const std::string prefix = working.empty() ? "" : working + "/";
  // ./outputs is uploaded at the end and ./logs is streamed, but only a named output is known to outlive a preemption.
  // That is why checkpoints have no default.
  Folders dirs;
  dirs.model = first_output(topology, {"MODEL", "MODEL_DIR"});
  if (dirs.model.empty()) dirs.model = prefix + "outputs";
  dirs.checkpoint = first_output(topology, {"CHECKPOINTS", "CHECKPOINT", "CHECKPOINT_DIR"});
  dirs.logs = prefix + "logs";
  return dirs;
}

void note_unexpanded_templates(const kit::Host& host, Topology& topology) {
  for (const auto& [name, value] : host.with_prefix("")) {
    const bool is_template = value.starts_with("${{inputs.") || value.starts_with("${{outputs.");
    if (is_template && !name.starts_with("AZUREML_")) {
      topology.notes.push_back(cat(name, " holds a ${{...}} template, which Azure ML does not expand in ",
                                   "environment_variables; pass the path as an argument"));
    }
  }
}

// Turns azureml://HOST/PATH/?QUERY into https://HOST/PATH. The URL of any other server only loses its query.
std::string tracking_url(const std::string& uri) {
  const std::string without_query = uri.substr(0, uri.find('?'));
  std::string url = Habits{}.locate(without_query);  // With no mounts, this only drops trailing slashes.
  if (url.starts_with("azureml://")) url.replace(0, std::string_view("azureml").size(), "https");
  return url;
}

MetricSinks metric_sinks(const kit::Host& host) {
  // The emulator removes from the user's shell each variable that a plugin asks for by name. These are found by their
  // prefix instead, so that a user can point an emulated job at a server of their own.
  StringMap mlflow = host.with_prefix("MLFLOW_");
  const std::string url = tracking_url(mlflow["TRACKING_URI"]);
  if (!url.starts_with("http") || mlflow["RUN_ID"].empty()) return {};
  MetricSinks sinks{
      .mlflow_url = url, .mlflow_run = mlflow["RUN_ID"], .mlflow_token_variable = "MLFLOW_TRACKING_TOKEN"};

  // Fresh tokens come from the workspace's run history service, whose URL differs in one part. It has one version.
  for (const std::string_view service : {"/mlflow/v1.0/", "/mlflow/v2.0/"}) {
    const auto at = url.find(service);
    if (at == std::string::npos) continue;
    std::string history_url = url;
    history_url.replace(at, service.size(), "/history/v1.0/");
    sinks.mlflow_refresh_url =
        cat(history_url, "/experimentids/", mlflow["EXPERIMENT_ID"], "/runs/", sinks.mlflow_run, "/token");
  }
  return sinks;
}

struct AzureMl {
  static constexpr const char* name = "azureml";
  static constexpr const char* summary = "Azure Machine Learning: mpi, pytorch, tensorflow or no distribution";

  static int score(const kit::Host& host) {
    return host.has("AZUREML_RUN_ID") ? MUSTER_SCORE_MATCH : MUSTER_SCORE_DECLINE;
  }

  static Topology describe(const kit::Host& host) {
    Topology topology = read_cluster(host);
    topology.job_id = host.env("AZUREML_RUN_ID");
    topology.inputs = input_paths(host);
    topology.outputs = data_paths(host, "AZURE_ML_OUTPUT_");
    topology.parameters = host.with_prefix("AZUREML_SWEEP_");
    topology.parameters.merge(host.with_prefix("AZUREML_PARAMETER_"));
    topology.dirs = folders(host, topology);
    topology.habits.replicas_setting = "distribution.process_count_per_instance";
    topology.habits.shm_setting = "resources.shm_size";
    topology.habits.metrics = metric_sinks(host);
    decode_arguments(host, topology);
    note_unexpanded_templates(host, topology);
    return topology;
  }

  static constexpr auto emulate = azureml::emulate;
  static constexpr bool reads_yaml_1_1 = true;
  static constexpr auto recognises = azureml::recognises;
  static constexpr auto read_job = azureml::read_job;

  static void check_arguments(const kit::Field& list) {
    for (const kit::Field& item : list.items()) check_braces(item);
  }
};

}  // namespace
}  // namespace muster::azureml

MUSTER_PLUGIN(muster::azureml::AzureMl)
