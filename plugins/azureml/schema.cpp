#include "schema.hpp"

#include "schema_rules.hpp"

namespace muster::azureml {
namespace rules {
namespace {

constexpr bool required = true;
constexpr const char* data_types = "uri_file uri_folder mltable custom_model mlflow_model triton_model";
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
  value.refuse(cat("is ", excerpt(name), ", which lacks the prefix `azureml:`"), "write azureml:" + name);
}

void environment_name(const kit::Field& value) {
  const std::string& name = value.json().text();
  if (name.starts_with("file:")) return;
  registered_asset(value);
  const bool has_version = name.find_first_of(":@/", std::string_view("azureml:").size()) < name.size() - 1;
  if (name.starts_with("azureml:") && !has_version)
    value.refuse("names no version", cat("write ", name, ":VERSION or ", name, "@latest"));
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
  if (!value["image"] && !value["build"]) value.refuse("has neither an image nor a build", "add `image: IMAGE`");
  if (value["image"] && value["build"]) value.refuse("has both an image and a build", "keep one");
}

Rule resources() {
  const Rule arguments = [](const kit::Field& value) {
    const Rule rule = value.json().is_array() ? list_of(text) : text;
    rule(value);
  };
  return mapping({{"instance_count", integer},
                  {"instance_type", text},
                  {"shm_size", text},
                  {"docker_args", arguments},
                  {"properties", map_of(anything)},
                  {"locations", list_of(text)},
                  {"max_instance_count", integer}});
}

Rule distribution() {
  const Keys ray = {{"port", integer},
                    {"address", text},
                    {"include_dashboard", boolean},
                    {"dashboard_port", integer},
                    {"head_node_additional_args", text},
                    {"worker_node_additional_args", text}};
  return by_type({{"mpi pytorch torch.distributed", {{"process_count_per_instance", integer}}},
                  {"tensorflow", {{"worker_count", integer}, {"parameter_server_count", integer}}},
                  {"ray", ray}});
}

Rule queue_settings() {
  return mapping({{"job_tier", one_of("spot basic standard premium null")}, {"priority", one_of("low medium high")}});
}

Keys program_keys() {
  return {{"command", text},
          {"code", text},
          {"environment", mapping_or(inline_environment, environment_name)},
          {"environment_variables", map_of(anything)},
          {"distribution", distribution()},
          {"resources", resources()},
          {"queue_settings", queue_settings()}};
}

void input_with_keys(const kit::Field& input) {
  // The reader has reported a mapping that is no input at all.
  if (!input["type"] && !input["path"] && !input["value"] && !input["default"]) return;
  const std::string type = upper(input["type"].json().text());
  const char* modes = "ro_mount download direct";
  if (type == "MLTABLE" || type.empty()) modes = "ro_mount download direct eval_mount eval_download";
  const Rule of_component = [](const kit::Field& value) {
    value.refuse("belongs in a component, and not in a job", "give the value itself, as in `epochs: 3`");
  };
  Keys keys = {{"type", one_of(data_types)}, {"path", text},    {"mode", one_of(modes)}, {"datastore", text},
               {"path_on_compute", text},    {"value", literal}};
  for (const std::string& name : split("description optional default min max enum", " "))
    keys.push_back({name, of_component});
  mapping(keys)(input);
  if (input["value"] && input.json().items().size() > 1) of_component(input["type"]);
}

Rule inputs() { return map_of(or_nothing(mapping_or(input_with_keys, literal))); }

Rule output() {
  const Rule unknown = [](const kit::Field& value) { value.refuse("is not a key of a job's output", "remove it"); };
  return mapping({{"type", one_of(data_types)},
                  {"path", text},
                  {"mode", one_of("rw_mount upload mount direct")},
                  {"name", text},
                  {"version", literal},
                  {"description", unknown},
                  {"path_on_compute", text}});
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
      {"search_space", map_of(by_type({{"choice", {{"values", list_of(mapping_or(anything, literal))}}},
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
      {"resources", resources()},
      {"queue_settings", queue_settings()}};
}

Keys command_keys() {
  return program_keys() +
         Keys{{"limits", mapping({{"timeout", integer}})}, {"parameters", anything}, {"parent_job_name", text}};
}

// `an_output` differs, since a step's may be bound to the pipeline's.
Keys job_keys(const Rule& an_output) {
  const Rule service = mapping({{"type", text},
                                {"port", integer},
                                {"nodes", text},
                                {"properties", map_of(anything)},
                                {"ssh_public_keys", text},
                                {"log_dir", text},
                                {"endpoint", anything},
                                {"status", anything},
                                {"error_message", anything}});
  const Rule identity =
      by_type({{"managed managed_identity", {{"client_id", text}, {"object_id", text}, {"msi_resource_id", text}}},
               {"aml_token user_identity", {}}});
  return read_only_keys() + Keys{{"name", text},
                                 {"display_name", text},
                                 {"experiment_name", text},
                                 {"description", text},
                                 {"tags", map_of(text)},
                                 {"properties", map_of(text)},
                                 {"compute", text},
                                 {"identity", identity},
                                 {"services", map_of(or_nothing(service))},
                                 {"inputs", inputs()},
                                 {"outputs", map_of(or_nothing(an_output))}};
}

Keys component_keys() {
  const Rule modes = one_of("direct download eval_download eval_mount mount ro_mount rw_mount upload link");
  const Keys of_input = {{"description", text}, {"optional", boolean}};
  const Rule input =
      by_type({{cat("path ", data_types), of_input + Keys{{"default", text}, {"mode", modes}}},
               {parameter_types,
                of_input + Keys{{"default", literal}, {"min", number}, {"max", number}, {"enum", list_of(text)}}}});
  const Keys of_output = {{"description", text}, {"mode", modes}};
  const Rule an_output =
      by_type({{cat("path ", data_types), of_output},
               {parameter_types, of_output + Keys{{"early_available", boolean}, {"is_control", boolean}}}});
  return read_only_keys() + Keys{{"name", text},
                                 {"version", literal},
                                 {"latest_version", anything},
                                 {"display_name", text},
                                 {"description", text},
                                 {"tags", map_of(text)},
                                 {"properties", map_of(anything)},
                                 {"is_deterministic", boolean},
                                 {"inputs", map_of(input)},
                                 {"outputs", map_of(an_output)}};
}

}  // namespace
}  // namespace rules

void check_job_schema(const kit::Field& job, const std::string& type) {
  using namespace rules;
  Keys keys = job_keys(output()) + Keys{{"type", one_of(type), type != "command"}};
  if (type == "command") keys = keys + command_keys();
  if (type == "sweep")
    keys = keys + sweep_keys() + Keys{{"trial", mapping(program_keys() + Keys{{"$schema", anything}})}};
  if (type == "pipeline") {
    const Rule settings = open_mapping({{"default_compute", default_compute},
                                        {"default_datastore", registered_asset},
                                        {"continue_on_step_failure", boolean},
                                        {"force_rerun", boolean}});
    keys = keys + Keys{{"settings", settings}, {"jobs", anything}, {"component", text}};
  }
  mapping(keys)(job);
}

void check_step_schema(const kit::Field& step, const std::string& type) {
  using namespace rules;
  Keys keys = job_keys(mapping_or(output(), text)) + Keys{{"type", one_of(type), type != "command"}, {"comment", text}};
  if (type == "command") keys = keys + command_keys();
  if (type == "sweep") keys = keys + sweep_keys();
  if (type == "command" && !step["component"]) {
    mapping(keys)(step);
    return;
  }
  // The SDK ignores a key that it does not know in a step with a component, so a misspelt one has no effect.
  keys.push_back({type == "sweep" ? "trial" : "component", anything});
  open_mapping(keys)(step);
  Strings names;
  for (const Key& key : keys) names.push_back(key.name);
  for (const kit::Field& member : step.members()) {
    if (std::ranges::count(names, member.key()) == 0)
      member.warn("is not a key of a step, and is ignored", kit::suggest(member.key(), names));
  }
}

void check_component_schema(const kit::Field& component, const std::string& type) {
  using namespace rules;
  Keys keys = component_keys() + Keys{{"type", one_of(type)}};
  if (type == "pipeline") {
    keys.push_back({"jobs", anything});
  } else {
    keys = keys + program_keys() + Keys{{"additional_includes", list_of(text)}};
  }
  mapping(keys)(component);
}

void check_step_name(const kit::Field& step) {
  const std::string& name = step.key();
  const bool has_valid_letters = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  if (name.empty() || !has_valid_letters || name.find_first_of("0123456789") == 0)
    step.error("is not a valid name for a step", "use lower-case letters, digits and _, and no digit first");
}

}  // namespace muster::azureml
