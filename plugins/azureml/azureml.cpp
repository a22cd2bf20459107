#include "azureml.hpp"

#include "job_file.hpp"

namespace muster::azureml {
namespace {

// Data paths keep their declared case, and may come a second time in upper case.
StringMap data_paths(const kit::Host& host, std::string_view prefix) {
  const StringMap all = host.with_prefix(prefix);
  StringMap paths = all;
  for (const auto& [name, path] : all) {
    const auto twin = paths.find(upper(name));
    if (twin != paths.end() && twin->first != name && twin->second == path) paths.erase(twin);
  }
  return paths;
}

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
  const std::string model = first_output(topology, {"MODEL", "MODEL_DIR"});
  // ./outputs is uploaded at the end and ./logs is streamed, but only a named output is known to outlive a preemption.
  return {model.empty() ? prefix + "outputs" : model,
          first_output(topology, {"CHECKPOINTS", "CHECKPOINT", "CHECKPOINT_DIR"}), prefix + "logs"};
}

void note_unexpanded_templates(const kit::Host& host, Topology& topology) {
  for (const auto& [name, value] : host.with_prefix("")) {
    if (!name.starts_with("AZUREML_") && (value.starts_with("${{inputs.") || value.starts_with("${{outputs."))) {
      topology.notes.push_back(cat(name, " holds a ${{...}} template, which Azure ML does not expand in ",
                                   "environment_variables; pass the path as an argument"));
    }
  }
}

MetricSinks metric_sinks(const kit::Host& host) {
  // Browsed and not asked for by name, so that an emulation keeps those that the user set for a server of their own.
  StringMap mlflow = host.with_prefix("MLFLOW_");
  std::string url = Habits{}.locate(mlflow["TRACKING_URI"].substr(0, mlflow["TRACKING_URI"].find('?')));
  if (url.starts_with("azureml://")) url.replace(0, std::string_view("azureml").size(), "https");
  if (!url.starts_with("http") || mlflow["RUN_ID"].empty()) return {};
  MetricSinks sinks{
      .mlflow_url = url, .mlflow_run = mlflow["RUN_ID"], .mlflow_token_variable = "MLFLOW_TRACKING_TOKEN"};
  constexpr std::string_view service = "/mlflow/v1.0/";
  if (const auto at = url.find(service); at != std::string::npos) {
    sinks.mlflow_refresh_url = cat(url.replace(at, service.size(), "/history/v1.0/"), "/experimentids/",
                                   mlflow["EXPERIMENT_ID"], "/runs/", sinks.mlflow_run, "/token");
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
    topology.inputs = data_paths(host, "AZURE_ML_INPUT_");
    for (const auto& [input, path] : data_paths(host, "AZUREML_DATAREFERENCE_")) {
      if (!topology.inputs.contains(input)) {
        std::erase_if(topology.inputs, [&name = input](const auto& entry) { return entry.first == upper(name); });
        topology.inputs[input] = path;
      }
    }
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
  static constexpr auto recognises = azureml::recognises;
  static constexpr auto read_job = azureml::read_job;

  static void check_arguments(const kit::Field& list) {
    for (const kit::Field& item : list.items()) check_braces(item);
  }
};

}  // namespace
}  // namespace muster::azureml

MUSTER_PLUGIN(muster::azureml::AzureMl)
