#include "schema.hpp"

#include "schema_rules.hpp"

namespace muster::azureml {
namespace rules {
namespace {

constexpr bool required = true;
constexpr const char* data_types = "uri_file uri_folder mltable custom_model mlflow_model triton_model";
constexpr const char* component_modes = "direct download eval_download eval_mount mount ro_mount rw_mount upload link";
constexpr const char* parameter_types = "string integer number boolean";

// The service writes these into a job that it returns.
Keys read_only_keys() {
  Keys keys;
  for (const std::string& name : split("$schema id status creation_context log_files", " "))
    keys.push_back({name, anything});
  return keys;
}

void registered_asset(const kit::Field& value) {
  text(value);
  const std::string& name = value.json().text();
  if (value.json().kind() != Json::Kind::string || name.starts_with("azureml:")) return;
  value.error_in_cloud_only(cat("is ", excerpt(name), ", which lacks the prefix `azureml:`"), "write azureml:" + name);
}

void versioned_asset(const kit::Field& value) {
  registered_asset(value);
  const std::string& name = value.json().text();
  const bool has_version = name.find_first_of(":@/", std::string_view("azureml:").size()) < name.size() - 1;
  if (name.starts_with("azureml:") && !has_version)
    value.error_in_cloud_only("names no version", cat("write ", name, ":VERSION or ", name, "@latest"));
}

// The SDK takes any text, and the service then refuses it. A variable is for a CI system to fill in first.
void name_of_job(const kit::Field& value) {
  const Rule rule = contains(value.json().text(), "$") ? text : name_with("-_");
  rule(value);
}

void code_location(const kit::Field& value) {
  const Rule rule = value.json().text().starts_with("azureml:") ? versioned_asset : text;
  rule(value);
  if (contains(value.json().text(), "${{"))
    value.error_in_cloud_only("holds a placeholder, which is not filled in there", "write the path");
}

void default_compute(const kit::Field& value) {
  if (upper(value.json().text()) != "SERVERLESS") registered_asset(value);
}

void inline_environment(const kit::Field& value) {
  mapping(read_only_keys() + Keys{{"name", text},
                                  {"version", literal},
                                  {"description", text},
                                  {"tags", map_of(anything)},
                                  {"image", text},
                                  {"build", mapping({{"path", text}, {"dockerfile_path", text}})},
                                  {"conda_file", mapping_or(anything, text)},
                                  {"inference_config", map_of(anything)},
                                  {"os_type", one_of("linux windows")},
                                  {"datastore", text},
                                  {"latest_version", anything}})(value);
  if (!value["image"] && !value["build"])
    value.error_in_cloud_only("has neither an image nor a build", "add `image: IMAGE`");
  if (value["image"] && value["build"]) value.error_in_cloud_only("has both an image and a build", "keep one");
}

Rule environment(const Rule& name) {
  const Rule name_or_file = [name](const kit::Field& value) {
    if (!value.json().text().starts_with("file:")) name(value);
  };
  return mapping_or(inline_environment, name_or_file);
}

Rule resources(MappingRule kind) {
  const Rule arguments = [](const kit::Field& value) {
    const Rule rule = value.json().is_array() ? list_of(text) : text;
    rule(value);
  };
  return kind({{"instance_count", integer},
               {"instance_type", text},
               {"shm_size", text},
               {"docker_args", arguments},
               {"properties", map_of(anything)},
               {"locations", list_of(text)},
               {"max_instance_count", integer}});
}

Rule distribution(MappingRule kind) {
  const Keys ray = {{"port", integer},
                    {"address", text},
                    {"include_dashboard", boolean},
                    {"dashboard_port", integer},
                    {"head_node_additional_args", text},
                    {"worker_node_additional_args", text}};
  return by_type({{"mpi pytorch torch.distributed", {{"process_count_per_instance", integer}}},
                  {"tensorflow", {{"worker_count", integer}, {"parameter_server_count", integer}}},
                  {"ray", ray}},
                 kind);
}

Rule queue_settings() {
  return mapping({{"job_tier", one_of("spot basic standard premium null")}, {"priority", one_of("low medium high")}});
}

Keys program_keys(const Rule& environment_name = versioned_asset, MappingRule kind = mapping) {
  return {{"command", text},
          {"code", code_location},
          {"environment", environment(environment_name)},
          {"environment_variables", map_of(anything)},
          {"distribution", distribution(kind)},
          {"resources", resources(kind)},
          {"queue_settings", queue_settings()}};
}

void input_with_keys(const kit::Field& input) {
  // The reader has reported a mapping that is no input at all.
  if (!input["type"] && !input["path"] && !input["value"] && !input["default"]) return;
  const std::string type = upper(input["type"].json().text());
  const char* modes = "ro_mount download direct";
  if (type == "MLTABLE" || type.empty()) modes = "ro_mount download direct eval_mount eval_download";
  const Rule of_component = [](const kit::Field& value) {
    value.error_in_cloud_only("belongs in a component, and not in a job", "give the value itself, as in `epochs: 3`");
  };
  Keys keys = {{"type", one_of(data_types)}, {"path", text},    {"mode", one_of(modes)}, {"datastore", text},
               {"path_on_compute", text},    {"value", literal}};
  for (const std::string& name : split("description optional default min max enum", " "))
    keys.push_back({name, of_component});
  mapping(keys)(input);
  if (input["value"] && input.json().items().size() > 1) of_component(input["type"]);
}

Rule inputs() { return map_of(or_nothing(mapping_or(input_with_keys, literal))); }

void output(const kit::Field& value) {
  const Rule unknown = [](const kit::Field& key) {
    key.error_in_cloud_only("is not a key of a job's output", "remove it");
  };
  mapping({{"type", one_of(data_types)},
           {"path", text},
           {"mode", one_of("rw_mount upload mount direct")},
           {"name", name_with("-_")},
           {"version", literal},
           {"description", unknown},
           {"path_on_compute", text}})(value);
  if (value["version"] && !value["name"])
    value["version"].error_in_cloud_only("needs a name beside it", "name the asset");
}

void output_binding(const kit::Field& value) {
  if (!trim(value.json().text()).starts_with("${{"))
    value.error_in_cloud_only("is no binding", "write ${{parent.outputs.NAME}}, or a mapping with a path");
}

void choice(const kit::Field& value) {
  const Rule rule = value.json().kind() == Json::Kind::boolean ? text : literal;
  rule(value);
}

void step_input(const kit::Field& value) {
  if (!value) value.error_in_cloud_only("is empty", "give it a value, or remove it");
}

void service(const kit::Field& value) {
  const Keys common = {{"port", integer},      {"nodes", one_of("all")}, {"properties", map_of(anything)},
                       {"endpoint", anything}, {"status", anything},     {"error_message", anything}};
  const std::string& type = value["type"].json().text();
  Keys own = {{"type", text}};
  if (upper(type) == "SSH") own.push_back({"ssh_public_keys", text});
  if (upper(type) == "TENSOR_BOARD" || upper(type) == "TENSORBOARD") own.push_back({"log_dir", text});
  mapping(common + own)(value);
}

void declared_input(const kit::Field& value) {
  const Keys common = {{"description", text}, {"optional", boolean}};
  const Keys range = {{"min", number}, {"max", number}};
  const Keys choices = {{"enum", list_of(text)}};
  by_type({{cat("path ", data_types), common + Keys{{"default", text}, {"mode", one_of(component_modes)}}},
           {"integer", common + range + choices + Keys{{"default", integer}}},
           {"number", common + range + choices + Keys{{"default", number}}},
           {"boolean", common + Keys{{"default", boolean}}},
           {"string", common + choices + Keys{{"default", literal}}}})(value);
}

Keys sweep_keys() {
  const Keys policy = {{"evaluation_interval", or_nothing(integer)}, {"delay_evaluation", or_nothing(integer)}};
  const Keys range = {{"min_value", number}, {"max_value", number}};
  const Keys normal = {{"mu", number}, {"sigma", number}};
  const Keys step = {{"q", number}};
  const Rule sampling = by_type(
      {{"random", {{"seed", integer}, {"logbase", literal}, {"rule", one_of("random sobol")}}}, {"grid bayesian", {}}});
  return {
      {"sampling_algorithm", mapping_or(sampling, text)},
      {"search_space", map_of(by_type({{"choice", {{"values", list_of(mapping_or(anything, choice))}}},
                                       {"randint", {{"upper", integer}}},
                                       {"uniform loguniform", range},
                                       {"quniform qloguniform", range + step},
                                       {"normal lognormal", normal},
                                       {"qnormal qlognormal", normal + step}}))},
      {"objective", mapping({{"primary_metric", text}, {"goal", text}})},
      {"early_termination",
       by_type({{"bandit", policy + Keys{{"slack_factor", or_nothing(number)}, {"slack_amount", or_nothing(number)}}},
                {"median_stopping", policy},
                {"truncation_selection", policy + Keys{{"truncation_percentage", integer, required}}}})},
      {"limits", mapping({{"max_total_trials", integer, required},
                          {"max_concurrent_trials", integer},
                          {"timeout", integer},
                          {"trial_timeout", integer}})},
      {"resources", resources(mapping)},
      {"queue_settings", queue_settings()}};
}

Keys command_keys(const Rule& environment_name) {
  return program_keys(environment_name) +
         Keys{{"limits", mapping({{"timeout", integer}})}, {"parameters", anything}, {"parent_job_name", text}};
}

// `an_output` differs, since a step's may be bound to the pipeline's.
Keys job_keys(const Rule& an_output) {
  const Rule identity =
      by_type({{"managed managed_identity", {{"client_id", text}, {"object_id", text}, {"msi_resource_id", text}}},
               {"aml_token user_identity", {}}});
  return read_only_keys() + Keys{{"name", name_of_job},
                                 {"display_name", text},
                                 {"experiment_name", name_of_job},
                                 {"description", text},
                                 {"tags", map_of(or_nothing(text))},
                                 {"properties", map_of(text)},
                                 {"compute", text},
                                 {"identity", identity},
                                 {"services", map_of(service)},
                                 {"inputs", inputs()},
                                 {"outputs", map_of(or_nothing(an_output))}};
}

bool is_identifier(const std::string& name) {
  const bool has_valid_letters = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  return !name.empty() && has_valid_letters && name.find_first_of("0123456789") != 0;
}

Keys component_keys() {
  const Keys of_output = {{"description", text}, {"mode", one_of(component_modes)}};
  const Rule an_output =
      by_type({{cat("path ", data_types), of_output},
               {parameter_types, of_output + Keys{{"early_available", boolean}, {"is_control", boolean}}}});
  return Keys{{"$schema", text}} + read_only_keys() +
         Keys{{"name", anything},
              {"version", literal},
              {"latest_version", anything},
              {"display_name", text},
              {"description", text},
              {"tags", map_of(or_nothing(text))},
              {"properties", map_of(anything)},
              {"is_deterministic", boolean},
              {"inputs", map_of(declared_input)},
              {"outputs", map_of(an_output)}};
}

}  // namespace
}  // namespace rules

void check_job_schema(const kit::Field& job, const std::string& type) {
  using namespace rules;
  Keys keys = job_keys(output) + Keys{{"type", one_of(type), type != "command"}};
  if (type == "command") keys = keys + command_keys(versioned_asset);
  if (type == "sweep")
    keys = keys + sweep_keys() + Keys{{"trial", mapping(program_keys() + Keys{{"$schema", anything}})}};
  if (type == "pipeline") {
    const Rule settings = open_mapping({{"default_compute", default_compute},
                                        {"default_datastore", registered_asset},
                                        {"continue_on_step_failure", boolean},
                                        {"force_rerun", boolean},
                                        {"on_init", text},
                                        {"on_finalize", text}});
    keys = Keys{{"$schema", text}} + keys + Keys{{"settings", settings}, {"jobs", anything}, {"component", text}};
  }
  mapping(keys)(job);
}

void check_step_schema(const kit::Field& step, const std::string& type) {
  using namespace rules;
  Keys keys = job_keys(mapping_or(output, output_binding)) + Keys{{"type", one_of(type)}, {"comment", text}};
  if (type == "command") keys = keys + command_keys(registered_asset);
  if (type == "sweep") keys = keys + sweep_keys();
  if (type == "command" && !step["component"]) {
    mapping(keys)(step);
    return;
  }
  keys.push_back({type == "sweep" ? "trial" : "component", anything});
  open_mapping(keys)(step);
  std::ranges::for_each(step["inputs"].members(), step_input);
}

void check_component_schema(const kit::Field& component, const std::string& type) {
  using namespace rules;
  Keys keys = component_keys() + Keys{{"type", one_of(type)}};
  if (type == "pipeline") {
    keys.push_back({"jobs", anything});
  } else {
    keys = keys + program_keys(registered_asset, open_mapping) + Keys{{"additional_includes", list_of(text)}};
  }
  open_mapping(keys)(component);
}

// A pipeline ignores the name of a component that it takes from a file, so a wrong one is only a warning.
void check_component_name(const kit::Field& name) {
  if (!name) return;
  rules::text(name);
  const std::string& written = name.json().text();
  if (!rules::is_identifier(written) || written.starts_with('_'))
    name.warn("will do in a pipeline, but cannot be registered",
              "use lower-case letters, digits and _, a letter first");
}

void check_step_name(const kit::Field& step) {
  if (!rules::is_identifier(step.key()))
    step.error("is not a valid name for a step", "use lower-case letters, digits and _, and no digit first");
}

}  // namespace muster::azureml
