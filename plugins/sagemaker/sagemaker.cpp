// Amazon SageMaker training jobs.
#include "training_files.hpp"

namespace muster::sagemaker {
namespace {

constexpr int default_port = 7777;
constexpr const char* booleans_variable = "MUSTER_SAGEMAKER_BOOLEANS";

// On a mixed cluster, the hosts of the other groups run the command without a rank.
void find_place(const TrainingFiles& files, Topology& topology) {
  const std::string& own = files.resources["current_host"].text();
  Strings others = files.hosts;
  std::erase_if(others, [&](const std::string& name) { return std::ranges::count(files.trainers, name) > 0; });
  if (std::ranges::count(files.hosts, own) != 1)
    throw input_error("resourceconfig.json: current_host is ", excerpt(own), "; expected it once among the hosts ",
                      excerpt(join(files.hosts, ", ")));
  const bool trains = std::ranges::count(others, own) == 0;
  const Strings& peers = trains ? files.trainers : others;
  topology.replica = {trains ? Role::trainer : Role::evaluator,
                      static_cast<int>(std::ranges::find(peers, own) - peers.begin())};
  topology.counts = {static_cast<int>(files.trainers.size()), 0, static_cast<int>(others.size())};
}

// SageMaker starts the image with the one argument `train`, and leaves the hyperparameters in a file.
Strings decode_arguments(const kit::Host& host, const TrainingFiles& files, Topology& topology) {
  const std::string booleans = host.has(booleans_variable) ? host.env(booleans_variable) : "value";
  if (booleans != "value" && booleans != "flag" && booleans != "negated")
    throw input_error(booleans_variable, " is ", excerpt(booleans), "; expected value, flag or negated");
  Strings added = to_arguments(files.hyperparameters, booleans);
  if (host.request("options/raw-args") == "true") return added;
  topology.args = host.request_list("args");
  topology.args_decoded = true;
  if (!topology.args.empty() && topology.args.back() == "train") {
    topology.args.pop_back();
    topology.notes.emplace_back("dropped SageMaker's argument `train`");
  }
  topology.args.insert(topology.args.end(), added.begin(), added.end());
  Strings names;
  for (const Json& value : files.hyperparameters.items()) {
    names.push_back(value.key());
    if (booleans == "value" && !as_boolean(value).value_or(true))
      topology.notes.push_back(cat("passing `--", value.key(),
                                   " False`, which argparse's type=bool reads as true; see ", booleans_variable));
  }
  if (!names.empty()) topology.notes.push_back("appended the hyperparameters " + join(names, ", "));
  return added;
}

struct SageMaker {
  static constexpr const char* name = "sagemaker";
  static constexpr const char* summary = "Amazon SageMaker training jobs";

  static int score(const kit::Host& host) {
    const bool configured =
        host.file(TrainingFiles::base_folder(host) + "/input/config/resourceconfig.json").has_value();
    return configured || host.has("TRAINING_JOB_ARN") ? MUSTER_SCORE_MATCH : MUSTER_SCORE_DECLINE;
  }

  static Topology describe(const kit::Host& host) {
    constexpr int grace_seconds = 120;
    const TrainingFiles files(host);
    Topology topology{.job_id = host.env("TRAINING_JOB_NAME")};
    find_place(files, topology);
    topology.leader = parse_endpoint("resourceconfig.json: the first host", files.trainers.front(),
                                     host.integer("SM_MASTER_PORT", 1, max_port).value_or(default_port));
    topology.dirs = {files.model_folder, files.base + "/checkpoints", files.data_folder};
    for (const Json& channel : files.channels.items())
      topology.inputs[channel.key()] = cat(files.base, "/input/data/", channel.key());
    for (const Json& value : files.hyperparameters.items()) topology.parameters[value.key()] = plain_text(value);
    topology.variables = toolkit_variables(host, files, decode_arguments(host, files, topology));
    topology.habits.grace_seconds = grace_seconds;
    topology.habits.failure_file = files.base + "/output/failure";
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    if (shape.replicas().size() != static_cast<std::size_t>(shape.nodes) || !shape.distribution.empty())
      throw usage_error("SageMaker starts one replica on each node, and has no roles and no distributions");
    Strings names;
    for (int node = 1; node <= shape.nodes; ++node) names.push_back(cat("algo-", node));
    std::ranges::sort(names);
    const Strings& hosts = shape.isolated ? names : shape.hosts;
    const std::string storage = shape.storage.empty() ? "outputs" : shape.storage;
    std::vector<kit::EmulatedReplica> replicas;
    for (int node = 0; node < shape.nodes; ++node) {
      const std::string base = cat(shape.scratch, '/', names[node]);
      const Json resources = Json::object({{"current_host", hosts[node]},
                                           {"hosts", Json::array(hosts)},
                                           {"network_interface_name", shape.isolated ? "eth0" : "lo"}});
      StringMap env = {{"TRAINING_JOB_NAME", "emulated-" + shape.job_id},
                       {"SAGEMAKER_BASE_DIR", base},
                       {"SM_MODEL_DIR", storage + "/model"},
                       {"SM_OUTPUT_DATA_DIR", storage + "/data"}};
      if (!shape.isolated) env["SM_MASTER_PORT"] = cat(shape.ports.front());
      replicas.push_back({.name = names[node],
                          .machine = node,
                          .env = env,
                          .extra_args = {"train"},
                          .files = {{base + "/input/config/resourceconfig.json", resources.dump()},
                                    {base + "/input/config/hyperparameters.json", "{}"},
                                    {base + "/input/config/inputdataconfig.json", "{}"},
                                    {base + "/output/intermediate/.keep", ""}},
                          .host_name = names[node],
                          .is_init = true});
    }
    return replicas;
  }
};

}  // namespace
}  // namespace muster::sagemaker

MUSTER_PLUGIN(muster::sagemaker::SageMaker)
