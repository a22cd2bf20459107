// A command job looks like this. A sweep job has the keys of the program under `trial`; see sweep.cpp. For the other
// kinds of file see pipeline.cpp and component.cpp.
//
//   type: command
//   code: .
//   command: python train.py --data ${{inputs.data}} --epochs ${{inputs.epochs}} --output ${{outputs.model}}
//   environment: {image: registry.invalid/trainer:1}
//   inputs:
//     data: {type: uri_folder, path: "azureml:images:1"}
//     epochs: 3
//   outputs:
//     model: {type: uri_folder}
//   distribution: {type: pytorch, process_count_per_instance: 1}
//   resources: {instance_count: 2}
#include "job_file.hpp"

#include "schema.hpp"

namespace muster::azureml {
namespace {

using kit::Field;

// What a file that is no job is called, going by a schema such as .../managedOnlineEndpoint.schema.json, or else "".
std::string other_resource(const Field& file) {
  const std::string& url = file["$schema"].json().text();
  const std::string schema = upper(url.substr(url.rfind('/') + 1));
  if (contains(schema, "JOB") || contains(schema, "COMPONENT")) return "";
  const std::vector<std::pair<std::string, std::string>> by_schema = {
      {"ENDPOINT", "an endpoint"}, {"DEPLOYMENT", "a deployment"},    {"SCHEDULE", "a schedule"},
      {"MLTABLE", "a data asset"}, {"ENVIRONMENT", "an environment"}, {"COMPUTE", "a compute target"},
      {"MODEL", "a model"},        {"WORKSPACE", "a workspace"},      {"DATA.", "a data asset"}};
  for (const auto& [part, name] : by_schema) {
    if (contains(schema, part) && contains(url, "azureml")) return name;
  }
  if (file["command"] || file["trial"] || file["jobs"]) return "";
  const std::string& type = file["type"].json().text();
  if (type == "uri_file" || type == "uri_folder" || type == "mltable") return "a data asset";
  if (type.ends_with("_model") && file["path"]) return "a model";
  if (file["auth_mode"]) return "an endpoint";
  if (file["endpoint_name"]) return "a deployment";
  return contains(url, "azureml") ? "a resource of Azure ML that is no job" : "";
}

// The type may be left out, and then other keys give it away.
std::string type_of(const Field& file) {
  if (file["trial"]) return "sweep";
  if (file["jobs"]) return "pipeline";
  const std::string type = file["type"].one_of("command sweep pipeline");
  return type.empty() ? "command" : type;
}

Bindings bind_job(const Field& file, const Origin& origin) {
  Bindings bindings = read_trial_values(file["search_space"], origin.rehearsal);
  for (const Field& input : file["inputs"].members()) {
    check_name(input);
    bindings["inputs." + input.key()] = read_input(input, origin);
  }
  std::string folder = origin.rehearsal.storage;
  const bool is_trial = !origin.rehearsal.trial.empty() && origin.rehearsal.step.empty();
  if (is_trial) folder += '/' + origin.rehearsal.trial;
  for (const Field& output : file["outputs"].members()) {
    check_name(output);
    bindings["outputs." + output.key()] = read_output(output, origin, folder);
  }
  return bindings;
}

kit::JobFile named_only(const Field& file, const std::string& kind, const std::string& cure) {
  file.warn(cat("is ", kind, ", which Muster does not check"), cure);
  return {.unchecked = kind};
}

}  // namespace

std::string unchecked_type(const std::string& type) {
  static const StringMap names = {
      {"automl", "an AutoML job"}, {"data_transfer", "a data transfer"}, {"distillation", "a distillation job"},
      {"do_while", "a loop"},      {"finetuning", "a fine-tuning job"},  {"if_else", "a condition"},
      {"import", "a data import"}, {"parallel", "a parallel job"},       {"parallel_for", "a loop"},
      {"spark", "a Spark job"}};
  const auto found = names.find(type);
  return found == names.end() ? "" : found->second;
}

bool recognises(const Field& file) {
  if (file["apiVersion"]) return false;
  const std::string& type = file["type"].json().text();
  if (type == "command" || type == "sweep" || type == "pipeline" || !unchecked_type(type).empty()) return true;
  if (contains(file["$schema"].json().text(), "azureml") || file["trial"]) return true;
  return (file["command"] && (file["environment"] || file["compute"])) || !other_resource(file).empty();
}

kit::JobFile read_job(const Field& file, const kit::Rehearsal& rehearsal) {
  if (const std::string kind = unchecked_type(file["type"].json().text()); !kind.empty())
    return named_only(file, kind, "only the service can run it; a command, a sweep or a pipeline can be rehearsed");
  if (const std::string kind = other_resource(file); !kind.empty())
    return named_only(file, kind, "check and rehearse the job that makes or uses it");

  const std::string type = type_of(file);
  kit::JobFile whole;
  const Origin origin{rehearsal, whole, rehearsal.folder};
  if (!rehearsal.entrypoint.empty())
    whole.notes.emplace_back("Azure ML ignores the image's entrypoint, so the words after -- are not used");
  Bindings bindings;
  if (is_component(file)) {
    check_component_name(file["name"].required("a component that is registered needs one"));
    check_component_schema(file, type);
    bindings = bind_alone(file, origin);
  } else {
    check_job_schema(file, type);
    bindings = bind_job(file, origin);
  }
  if (type == "pipeline") {
    read_pipeline(file, bindings, origin);
    return whole;
  }

  // A sweep's own resources count only if its trial has none.
  const Field program = type == "sweep" ? file["trial"] : file;
  const Json no_settings;
  const Field settings = program["resources"] || type != "sweep" ? file.holding(no_settings) : file;
  kit::JobFile job = read_program(program, settings, bindings, origin);
  job.local_paths = whole.local_paths;
  job.notes.insert(job.notes.begin(), whole.notes.begin(), whole.notes.end());
  if (type == "sweep") job.tuning = read_sweep(file);
  return job;
}

}  // namespace muster::azureml
