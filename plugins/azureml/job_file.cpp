#include "job_file.hpp"

namespace muster::azureml {
namespace {

using kit::Field;

constexpr std::string_view job_keys =
    "$schema type name display_name experiment_name description tags properties compute inputs outputs identity limits "
    "resources services queue_settings id status creation_context log_files parameters parent_job_name ";
constexpr std::string_view program_keys =
    "command code environment environment_variables distribution resources queue_settings";

// A local path stays, and anything in the cloud goes into the storage folder.
std::string local_path(std::string uri, const kit::Rehearsal& rehearsal) {
  constexpr std::string_view datastores = "/datastores/";
  if (uri.starts_with("file:")) uri.erase(0, uri.starts_with("file://") ? 7 : 5);
  if (uri.starts_with('/')) return uri;
  if (!contains(uri, "://") && !uri.starts_with("azureml:")) return cat(rehearsal.folder, '/', uri);
  if (const auto at = uri.find(datastores); at != std::string::npos) {
    uri.erase(0, at + datastores.size());
    if (const auto paths = uri.find("/paths/"); paths != std::string::npos)
      uri.erase(paths, std::string_view("/paths").size());
  } else if (contains(uri, "://")) {
    uri = uri.substr(0, uri.find('?')).substr(uri.find("://") + 3);
  } else {
    uri = split(uri + ":data", ":@").at(1);
  }
  return cat(rehearsal.storage, '/', uri);
}

void check_name(const Field& field) {
  const std::string& name = field.key();
  const bool fits = std::ranges::all_of(
      upper(name), [](char c) { return (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_'; });
  if (!fits || parse_integer(name.substr(0, 1)))
    field.error("is not a valid name", "use letters, digits and _, and no digit first");
}

Binding read_input(const Field& input, const kit::Rehearsal& rehearsal) {
  if (!input.json().is_object()) return {input ? std::optional(python_text(input)) : std::nullopt};
  if (!input["type"] && !input["path"] && !input["value"] && !input["default"]) return {input.text()};
  input.allow("type path mode datastore path_on_compute description optional default value min max enum");
  if (input["path"]) return {local_path(input["path"].text(), rehearsal), true};
  const Field value = input["value"] ? input["value"] : input["default"];
  return {value ? std::optional(python_text(value)) : std::nullopt};
}

Bindings read_bindings(const Field& file, const kit::Rehearsal& rehearsal, kit::JobFile& job, StringMap& env) {
  Bindings bindings;
  for (const Field& input : file["inputs"].members()) {
    check_name(input);
    const Binding& binding = bindings["inputs." + input.key()] = read_input(input, rehearsal);
    if (!binding.is_path) continue;
    env["AZURE_ML_INPUT_" + input.key()] = env["AZUREML_DATAREFERENCE_" + input.key()] = *binding.value;
    if (binding.value->starts_with(rehearsal.storage + '/'))
      job.notes.push_back(cat("the input ", input.key(), " is expected at ", *binding.value));
  }
  for (const Field& output : file["outputs"].members()) {
    check_name(output);
    const std::string path = output.allow("type path mode name version description path_on_compute")["path"].text();
    const std::string trial = rehearsal.trial.empty() ? "" : rehearsal.trial + "/";
    const std::string folder =
        path.empty() ? cat(rehearsal.storage, '/', trial, output.key()) : local_path(path, rehearsal);
    job.folders.push_back(output["type"].text() == "uri_file" ? folder.substr(0, folder.rfind('/') + 1) : folder);
    bindings["outputs." + output.key()] = {env["AZURE_ML_OUTPUT_" + output.key()] = folder, true};
  }
  for (const Json& parameter : file["search_space"].json().items()) {
    const auto value = rehearsal.parameters.find(parameter.key());
    bindings["search_space." + parameter.key()] = {env["AZUREML_SWEEP_" + parameter.key()] =
                                                       value == rehearsal.parameters.end() ? "" : value->second};
  }
  return bindings;
}

void read_variables(const Field& variables, StringMap& env) {
  for (const Field& variable : variables.members()) {
    env[variable.key()] = python_text(variable);
    if (contains(env[variable.key()], "${{"))
      variable.error("holds a ${{...}} template, which will not be expanded there",
                     cat("pass it in the command: `", variable.key(), "=${{...}} python ...`"));
  }
}

void read_distribution(const Field& spec, const Field& instance_count, kit::JobFile& job) {
  job.nodes = instance_count.integer(1, 1, max_replicas);
  if (spec) spec["type"].required("write mpi, pytorch or tensorflow");
  job.distribution = spec["type"].one_of("mpi pytorch tensorflow ray torch.distributed");
  if (job.distribution == "torch.distributed") job.distribution = "pytorch";
  if (job.distribution == "tensorflow") {
    const Field workers = spec.allow("type worker_count parameter_server_count")["worker_count"];
    const int count = workers.integer(job.nodes, 1, max_replicas);
    job.ps = spec["parameter_server_count"].integer(0, 0, max_replicas);
    if (count < job.nodes)
      workers.warn(cat("is ", count, ", so some of the ", job.nodes, " nodes have no worker"),
                   "match it to instance_count");
    if (count % job.nodes != 0) job.nodes = count;  // Uneven nodes are not imitated.
    job.replicas_per_node = count / job.nodes;
  } else if (job.distribution == "mpi" || job.distribution == "pytorch") {
    constexpr int most_processes = 1024;
    const Field count = spec.allow("type process_count_per_instance")["process_count_per_instance"];
    if (job.distribution == "mpi") count.required("write 1, or the number of GPUs on a node");
    job.replicas_per_node = count.integer(1, 1, most_processes);
    job.distribution_place = count.place();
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
  return type == "command" || type == "sweep" || contains(file["$schema"].json().text(), "azureml") || file["trial"] ||
         (file["command"] && (file["environment"] || file["compute"]));
}

kit::JobFile read_job(const Field& file, const kit::Rehearsal& rehearsal) {
  const bool is_sweep = file["type"].one_of("command sweep") == "sweep" || file["trial"];
  if (file["jobs"]) return {};  // A pipeline, whose type has just been refused.
  file.allow(
      cat(job_keys, is_sweep ? "trial search_space objective sampling_algorithm early_termination" : program_keys));
  const Field program = is_sweep ? file["trial"].allow(program_keys) : file;
  if (!is_sweep) file["limits"].allow("timeout");
  program["environment"].required("name an environment, or give `environment: {image: IMAGE}`");
  const Field resources = program["resources"] ? program["resources"] : file["resources"];
  resources.allow("instance_count instance_type shm_size docker_args properties locations max_instance_count");

  kit::JobFile job;
  kit::Group group{.place = program["command"].place(), .gpus = count_gpus(resources["instance_type"])};
  const Bindings bindings = read_bindings(file, rehearsal, job, group.env);
  read_variables(program["environment_variables"], group.env);
  read_distribution(program["distribution"], resources["instance_count"], job);
  group.command = {"/bin/bash", "-c",
                   resolve_command(program["command"].required("give the line that bash is to run"), bindings)};
  group.replicas = job.nodes * job.replicas_per_node + job.ps;
  job.groups = {group};
  if (program["code"]) job.working_folder = local_path(program["code"].text(), rehearsal);
  if (!rehearsal.entrypoint.empty())
    job.notes.emplace_back("Azure ML ignores the image's entrypoint, so the words after -- are not used");
  if (is_sweep) job.tuning = read_sweep(file);
  return job;
}

}  // namespace muster::azureml
