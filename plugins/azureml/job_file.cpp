// A command job looks like this. A sweep job has the keys of the program under `trial`; see sweep.cpp.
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

namespace muster::azureml {
namespace {

using kit::Field;

constexpr std::string_view job_keys =
    "$schema type name display_name experiment_name description tags properties compute inputs outputs identity limits "
    "resources services queue_settings id status creation_context log_files parameters parent_job_name ";
constexpr std::string_view program_keys =
    "command code environment environment_variables distribution resources queue_settings";

// Where something in the cloud is expected within the storage folder:
//
//   azureml://datastores/blobs/paths/images  ->  blobs/images
//   https://account.invalid/images?token     ->  account.invalid/images
//   azureml:images:1, azureml:images@latest  ->  images
std::string path_in_storage(const std::string& uri) {
  constexpr std::string_view datastores = "/datastores/";
  if (const auto at = uri.find(datastores); at != std::string::npos) {
    std::string path = uri.substr(at + datastores.size());
    const auto paths = path.find("/paths/");
    if (paths != std::string::npos) path.erase(paths, std::string_view("/paths").size());
    return path;
  }
  constexpr std::string_view scheme_end = "://";
  if (const auto at = uri.find(scheme_end); at != std::string::npos) {
    const std::string after_scheme = uri.substr(at + scheme_end.size());
    return after_scheme.substr(0, after_scheme.find('?'));
  }
  const Strings parts = split(uri, ":@");
  const bool has_asset_name = parts.size() > 1;
  return has_asset_name ? parts[1] : "data";
}

// A local path stays where it is, relative to the job file, and anything in the cloud goes into the storage folder.
std::string local_path(std::string uri, const kit::Rehearsal& rehearsal) {
  if (uri.starts_with("file:")) {
    const std::string_view scheme = uri.starts_with("file://") ? "file://" : "file:";
    uri.erase(0, scheme.size());
  }
  if (uri.starts_with('/')) return uri;
  const bool in_cloud = contains(uri, "://") || uri.starts_with("azureml:");
  if (in_cloud) return cat(rehearsal.storage, '/', path_in_storage(uri));
  return cat(rehearsal.folder, '/', uri);
}

// The name becomes part of an environment variable's.
void check_name(const Field& field) {
  const std::string name = upper(field.key());
  const bool has_valid_letters = name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string::npos;
  const bool starts_with_digit = name.find_first_of("0123456789") == 0;
  if (!has_valid_letters || starts_with_digit)
    field.error("is not a valid name", "use letters, digits and _, and no digit first");
}

Binding read_literal(const Field& value) {
  if (!value) return {};
  return {.value = python_text(value)};
}

Binding read_input(const Field& input, const kit::Rehearsal& rehearsal) {
  if (!input.json().is_object()) return read_literal(input);
  // A mapping with none of these keys was meant as a value. Asking for its text reports that it cannot be one.
  if (!input["type"] && !input["path"] && !input["value"] && !input["default"]) return {.value = input.text()};
  input.allow("type path mode datastore path_on_compute description optional default value min max enum");
  if (input["path"]) return {.value = local_path(input["path"].text(), rehearsal), .is_path = true};
  if (input["value"]) return read_literal(input["value"]);
  return read_literal(input["default"]);
}

std::string read_output_path(const Field& output, const kit::Rehearsal& rehearsal) {
  output.allow("type path mode name version description path_on_compute");
  const std::string path = output["path"].text();
  if (!path.empty()) return local_path(path, rehearsal);
  if (rehearsal.trial.empty()) return cat(rehearsal.storage, '/', output.key());
  return cat(rehearsal.storage, '/', rehearsal.trial, '/', output.key());
}

// Collects all that the command can name. The variables that the platform sets for those things go into `env`.
Bindings read_bindings(const Field& file, const kit::Rehearsal& rehearsal, kit::JobFile& job, StringMap& env) {
  Bindings bindings;
  for (const Field& input : file["inputs"].members()) {
    check_name(input);
    const Binding binding = read_input(input, rehearsal);
    bindings["inputs." + input.key()] = binding;
    if (!binding.is_path) continue;
    const std::string& path = *binding.value;
    env["AZURE_ML_INPUT_" + input.key()] = path;
    env["AZUREML_DATAREFERENCE_" + input.key()] = path;
    if (path.starts_with(rehearsal.storage + '/'))
      job.notes.push_back(cat("the input ", input.key(), " is expected at ", path));
  }
  for (const Field& output : file["outputs"].members()) {
    check_name(output);
    const std::string path = read_output_path(output, rehearsal);
    const bool is_file = output["type"].text() == "uri_file";
    const std::string folder = is_file ? path.substr(0, path.rfind('/') + 1) : path;
    job.folders.push_back(folder);
    bindings["outputs." + output.key()] = {.value = path, .is_path = true};
    env["AZURE_ML_OUTPUT_" + output.key()] = path;
  }
  for (const Json& parameter : file["search_space"].json().items()) {
    // Outside a trial, as when the file is only checked, the parameters have no values yet.
    const auto chosen = rehearsal.parameters.find(parameter.key());
    const std::string value = chosen == rehearsal.parameters.end() ? "" : chosen->second;
    bindings["search_space." + parameter.key()] = {.value = value};
    env["AZUREML_SWEEP_" + parameter.key()] = value;
  }
  return bindings;
}

void read_variables(const Field& variables, StringMap& env) {
  for (const Field& variable : variables.members()) {
    const std::string value = python_text(variable);
    env[variable.key()] = value;
    if (contains(value, "${{"))
      variable.error("holds a ${{...}} template, which will not be expanded there",
                     cat("pass it in the command: `", variable.key(), "=${{...}} python ...`"));
  }
}

void read_tensorflow_counts(const Field& spec, kit::JobFile& job) {
  spec.allow("type worker_count parameter_server_count");
  const int workers = spec["worker_count"].integer(job.nodes, 1, max_replicas);
  job.ps = spec["parameter_server_count"].integer(0, 0, max_replicas);
  if (workers < job.nodes)
    spec["worker_count"].warn(cat("is ", workers, ", so some of the ", job.nodes, " nodes have no worker"),
                              "match it to instance_count");
  // The emulator has only equal nodes, so if the workers do not divide evenly, each gets a node of its own.
  if (workers % job.nodes != 0) job.nodes = workers;
  job.replicas_per_node = workers / job.nodes;
}

void read_process_count(const Field& spec, kit::JobFile& job) {
  constexpr int most_processes = 1024;
  spec.allow("type process_count_per_instance");
  const Field count = spec["process_count_per_instance"];
  if (job.distribution == "mpi") count.required("write 1, or the number of GPUs on a node");
  job.replicas_per_node = count.integer(1, 1, most_processes);
  job.distribution_place = count.place();
}

void read_distribution(const Field& spec, const Field& instance_count, kit::JobFile& job) {
  job.nodes = instance_count.integer(1, 1, max_replicas);
  if (spec) spec["type"].required("write mpi, pytorch or tensorflow");
  job.distribution = spec["type"].one_of("mpi pytorch tensorflow ray torch.distributed");
  if (job.distribution == "torch.distributed") job.distribution = "pytorch";
  if (job.distribution == "tensorflow") {
    read_tensorflow_counts(spec, job);
  } else if (job.distribution == "mpi" || job.distribution == "pytorch") {
    read_process_count(spec, job);
  } else {
    if (job.distribution == "ray")
      job.notes.emplace_back("Ray is not imitated: the command runs once, with no cluster");
    if (!spec && job.nodes > 1)
      instance_count.error(cat("is ", job.nodes, ", but without a distribution only one node runs the command"),
                           "add `distribution: {type: pytorch}`");
    job.nodes = 1;
    job.distribution = "none";
  }
}

}  // namespace

bool recognises(const Field& file) {
  const std::string& type = file["type"].json().text();
  if (type == "command" || type == "sweep") return true;
  // The type may be left out, and then other keys give the file away.
  if (contains(file["$schema"].json().text(), "azureml") || file["trial"]) return true;
  return file["command"] && (file["environment"] || file["compute"]);
}

kit::JobFile read_job(const Field& file, const kit::Rehearsal& rehearsal) {
  const bool is_sweep = file["type"].one_of("command sweep") == "sweep" || file["trial"];
  if (file["jobs"]) return {};  // This is a pipeline, and the line above has already reported its type.
  if (is_sweep) {
    file.allow(cat(job_keys, "trial search_space objective sampling_algorithm early_termination"));
    file["trial"].allow(program_keys);
  } else {
    file.allow(cat(job_keys, program_keys));
    file["limits"].allow("timeout");
  }
  const Field program = is_sweep ? file["trial"] : file;
  program["environment"].required("name an environment, or give `environment: {image: IMAGE}`");
  const Field resources = program["resources"] ? program["resources"] : file["resources"];
  resources.allow("instance_count instance_type shm_size docker_args properties locations max_instance_count");

  kit::JobFile job;
  kit::Group group{.place = program["command"].place(), .gpus = count_gpus(resources["instance_type"])};
  const Bindings bindings = read_bindings(file, rehearsal, job, group.env);
  read_variables(program["environment_variables"], group.env);
  read_distribution(program["distribution"], resources["instance_count"], job);
  program["command"].required("give the line that bash is to run");
  group.command = {"/bin/bash", "-c", resolve_command(program["command"], bindings)};
  group.replicas = job.nodes * job.replicas_per_node + job.ps;
  job.groups = {group};
  if (program["code"]) job.working_folder = local_path(program["code"].text(), rehearsal);
  if (!rehearsal.entrypoint.empty())
    job.notes.emplace_back("Azure ML ignores the image's entrypoint, so the words after -- are not used");
  if (is_sweep) job.tuning = read_sweep(file);
  return job;
}

}  // namespace muster::azureml
