// What a command job, a sweep's trial and a pipeline's step have in common: one command, on some nodes.
#include <filesystem>

#include "job_file.hpp"

namespace muster::azureml {
namespace {

using kit::Field;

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
  const Field count = spec["process_count_per_instance"];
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

// The platform also sets a variable for each path and each tuned parameter.
void apply_bindings(const Bindings& bindings, kit::JobFile& job, StringMap& env) {
  for (const auto& [full_name, binding] : bindings) {
    if (!binding.value) continue;
    const std::string& value = *binding.value;
    const std::string name = full_name.substr(full_name.find('.') + 1);
    for (const std::string& writer : binding.writers) job.needs[writer] = value;
    if (full_name.starts_with("search_space.")) env["AZUREML_SWEEP_" + name] = value;
    if (full_name.starts_with("inputs.") && binding.is_path) {
      env["AZURE_ML_INPUT_" + name] = value;
      env["AZUREML_DATAREFERENCE_" + name] = value;
    }
    if (full_name.starts_with("outputs.")) {
      env["AZURE_ML_OUTPUT_" + name] = value;
      job.outputs[name] = value;
      job.folders.push_back(binding.is_file ? value.substr(0, value.rfind('/') + 1) : value);
    }
  }
}

// The code may be a single script, which is then uploaded alone.
std::string folder_of_code(const Field& code, const Origin& origin) {
  const std::filesystem::path path = origin.existing_path(code);
  const bool is_script = path.extension() == ".py" || path.extension() == ".sh";
  return is_script ? path.parent_path() : path;
}

Field first_given(const Field& preferred, const Field& other) { return preferred ? preferred : other; }

}  // namespace

kit::JobFile read_program(const Field& program, const Field& settings, const Bindings& bindings, const Origin& origin) {
  const auto resource = [&](const char* key) {
    return first_given(settings["resources"][key], program["resources"][key]);
  };
  kit::JobFile job;
  kit::Group group{.place = program["command"].place(), .gpus = count_gpus(resource("instance_type"))};
  apply_bindings(bindings, job, group.env);
  read_variables(program["environment_variables"], group.env);
  read_variables(settings["environment_variables"], group.env);
  read_distribution(first_given(settings["distribution"], program["distribution"]), resource("instance_count"), job);
  first_given(settings["environment"], program["environment"])
      .required("name an environment, or give `environment: {image: IMAGE}`");
  program["command"].required("give the line that bash is to run");
  group.command = {"/bin/bash", "-c", resolve_command(program["command"], bindings)};
  group.replicas = job.nodes * job.replicas_per_node + job.ps;
  job.groups = {group};
  if (program["code"]) job.working_folder = folder_of_code(program["code"], origin);
  return job;
}

}  // namespace muster::azureml
