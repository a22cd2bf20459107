// The SM_* variables come from AWS's training toolkit and not from the service. Scripts rely on them, so whatever takes
// the toolkit's place has to provide them. Each setting is given twice: as a variable such as SM_NUM_GPUS, and as a
// member such as "num_gpus" of the JSON object in SM_TRAINING_ENV.
#include "training_files.hpp"

namespace muster::sagemaker {
namespace {

Json or_else(const Json& value, const Json& fallback) { return value.is_null() ? fallback : value; }

Json variable_or_null(const kit::Host& host, const char* name) {
  if (!host.has(name)) return {};
  return host.env(name);
}

// A job that names no groups for distribution, but turns on a setting such as sagemaker_mpi_enabled, distributes over
// the current one.
Json distribution_groups(const Json& reserved, const std::string& current_group) {
  const Json& named = reserved["sagemaker_distribution_instance_groups"];
  if (!named.is_null()) return named;
  const bool distributes = std::ranges::any_of(reserved.items(), [](const Json& setting) {
    return setting.key().ends_with("_enabled") && setting.text() == "true";
  });
  Json groups = Json::array();
  if (distributes) groups.push(current_group);
  return groups;
}

Json cluster_settings(const kit::Host& host, const TrainingFiles& files) {
  const Json& resources = files.resources;
  const Json group = or_else(resources["current_group_name"], "homogeneousCluster");
  Json names = Json::array();
  Json by_name = Json::object();
  for (const Json& each : resources["instance_groups"].items()) {
    names.push(each["instance_group_name"]);
    by_name.set(each["instance_group_name"].text(), each);
  }
  const auto count = [&](const char* key) { return parse_integer(host.request(key)).value_or(0); };
  return Json::object({{"hosts", resources["hosts"]},
                       {"current_host", resources["current_host"]},
                       {"network_interface_name", or_else(resources["network_interface_name"], "eth0")},
                       {"resource_config", resources},
                       {"current_instance_type", or_else(resources["current_instance_type"], "local")},
                       {"current_instance_group", group},
                       {"current_instance_group_hosts", or_else(by_name[group.text()]["hosts"], Json::array())},
                       {"instance_groups", names},
                       {"instance_groups_dict", by_name},
                       {"distribution_instance_groups", distribution_groups(files.reserved, group.text())},
                       {"is_hetero", names.items().size() > 1},
                       {"num_cpus", count("machine/cpus")},
                       {"num_gpus", count("machine/gpus")},
                       {"num_neurons", 0}});
}

Json program_settings(const kit::Host& host, const TrainingFiles& files) {
  const Json program = or_else(variable_or_null(host, "SAGEMAKER_PROGRAM"), files.reserved["sagemaker_program"]);
  std::string module = or_else(program, "None").text();  // The toolkit turns Python's None into text here.
  if (module.ends_with(".py")) module.resize(module.rfind('.'));
  constexpr int python_info_level = 20;
  return Json::object({{"user_entry_point", program},
                       {"module_name", module},
                       {"module_dir", or_else(files.reserved["sagemaker_submit_directory"], files.base + "/code")},
                       {"framework_module", variable_or_null(host, "SAGEMAKER_TRAINING_MODULE")},
                       {"log_level", or_else(files.reserved["sagemaker_container_log_level"], python_info_level)},
                       {"input_data_config", files.channels},
                       {"input_dir", files.base + "/input"},
                       {"input_config_dir", files.base + "/input/config"},
                       {"model_dir", files.model_folder},
                       {"output_dir", files.base + "/output"},
                       {"output_data_dir", files.data_folder},
                       {"output_intermediate_dir", files.base + "/output/intermediate"}});
}

// The reserved hyperparameters that the toolkit does not use itself, and so passes on to a framework's container.
Json framework_parameters(const Json& reserved) {
  const Strings used_by_toolkit = {
      "sagemaker_program",   "sagemaker_submit_directory", "sagemaker_enable_cloudwatch_metrics",
      "sagemaker_region",    "sagemaker_job_name",         "sagemaker_container_log_level",
      "sagemaker_s3_output", "_tuning_objective_metric"};
  Json parameters = Json::object();
  for (const Json& value : reserved.items()) {
    if (std::ranges::count(used_by_toolkit, value.key()) == 0) parameters.push(value, value.key());
  }
  return parameters;
}

}  // namespace

StringMap toolkit_variables(const kit::Host& host, const TrainingFiles& files, const Strings& arguments) {
  StringMap variables;
  const auto set = [&](const std::string& name, const Json& value) {
    variables["SM_" + upper(name)] = plain_text(value);
  };
  Json everything = cluster_settings(host, files);
  const Json program = program_settings(host, files);
  for (const Json& setting : program.items()) everything.set(setting.key(), setting);
  for (const Json& setting : everything.items()) set(setting.key(), setting);

  Json folders = Json::object();
  Strings channels;
  for (const Json& channel : files.channels.items()) {
    const std::string folder = cat(files.base, "/input/data/", channel.key());
    set("channel_" + channel.key(), folder);
    folders.push(folder, channel.key());
    channels.push_back(channel.key());
  }
  std::ranges::sort(channels);
  for (const Json& value : files.hyperparameters.items()) set("hp_" + value.key(), value);
  set("channels", Json::array(channels));
  set("hps", files.hyperparameters);
  set("user_args", Json::array(arguments));
  set("framework_params", framework_parameters(files.reserved));
  if (!files.resources["topology"].items().empty()) set("topology", files.resources["topology"]);

  // The remaining settings are in SM_TRAINING_ENV alone.
  everything.set("channel_input_dirs", folders);
  everything.set("hyperparameters", files.hyperparameters);
  everything.set("additional_framework_parameters", framework_parameters(files.reserved));
  everything.set("job_name", variable_or_null(host, "TRAINING_JOB_NAME"));
  everything.set("master_hostname", files.trainers.front());
  everything.set("is_master", files.trainers.front() == files.resources["current_host"].text());
  everything.set("distribution_hosts", Json::array(files.trainers));
  everything.set("topology", or_else(files.resources["topology"], Json::array()));
  // Muster does not launch SageMaker's own parallelism libraries.
  everything.set("is_modelparallel_enabled", Json());
  for (const char* key : {"is_smddprun_installed", "is_smddpmprun_installed"}) everything.set(key, false);
  set("training_env", everything);
  return variables;
}

}  // namespace muster::sagemaker
