// Amazon SageMaker training jobs. The service describes a job in files, of which training_files.hpp has a sample.
#include "training_files.hpp"

namespace muster::sagemaker {
namespace {

constexpr int default_port = 7777;
constexpr const char* booleans_variable = "MUSTER_SAGEMAKER_BOOLEANS";

int index_in(const Strings& hosts, const std::string& name) {
  return static_cast<int>(std::ranges::find(hosts, name) - hosts.begin());
}

// On a heterogeneous cluster, the hosts of the groups that do not train still run the command. They become evaluators,
// which have no rank.
void find_place(const TrainingFiles& files, Topology& topology) {
  const std::string& own = files.resources["current_host"].text();
  if (std::ranges::count(files.hosts, own) != 1)
    throw input_error("resourceconfig.json: current_host is ", excerpt(own), "; expected it once among the hosts ",
                      excerpt(join(files.hosts, ", ")));
  Strings evaluators;
  for (const std::string& name : files.hosts) {
    if (std::ranges::count(files.trainers, name) == 0) evaluators.push_back(name);
  }
  topology.counts.trainer = static_cast<int>(files.trainers.size());
  topology.counts.evaluator = static_cast<int>(evaluators.size());
  if (std::ranges::count(files.trainers, own) > 0) {
    topology.replica = {Role::trainer, index_in(files.trainers, own)};
  } else {
    topology.replica = {Role::evaluator, index_in(evaluators, own)};
  }
}

BooleanStyle read_boolean_style(const kit::Host& host) {
  if (!host.has(booleans_variable)) return BooleanStyle::value;
  const std::string style = host.env(booleans_variable);
  if (style == "value") return BooleanStyle::value;
  if (style == "flag") return BooleanStyle::flag;
  if (style == "negated") return BooleanStyle::negated;
  throw input_error(booleans_variable, " is ", excerpt(style), "; expected value, flag or negated");
}

// The training toolkit gives the hyperparameters to its entry script, which may have passed them on already.
Json hyperparameters_to_append(const kit::Host& host, const Json& all) {
  if (!host.has("SM_USER_ARGS")) return all;
  const Strings args = host.request_list("args");
  Json missing = Json::object();
  for (const Json& value : all.items()) {
    if (std::ranges::count(args, option_for(value.key())) == 0) missing.push(value, value.key());
  }
  return missing;
}

// SageMaker starts the image with the one argument `train`, which is not meant for the user's program. The
// hyperparameters, which it leaves in a file, take that argument's place.
void decode_arguments(const kit::Host& host, const Strings& hyperparameter_args, Topology& topology) {
  topology.args = host.request_list("args");
  topology.args_decoded = true;
  if (!topology.args.empty() && topology.args.back() == "train") {
    topology.args.pop_back();
    topology.notes.emplace_back("dropped SageMaker's argument `train`");
  }
  topology.args.insert(topology.args.end(), hyperparameter_args.begin(), hyperparameter_args.end());
}

void note_hyperparameters(const Json& hyperparameters, BooleanStyle style, Topology& topology) {
  Strings names;
  for (const Json& value : hyperparameters.items()) {
    names.push_back(value.key());
    const std::optional<bool> is_on = as_boolean(value);
    const bool is_false = is_on.has_value() && !*is_on;
    if (is_false && style == BooleanStyle::value)
      topology.notes.push_back(cat("passing `--", value.key(),
                                   " False`, which argparse's type=bool reads as true; see ", booleans_variable));
  }
  if (!names.empty()) topology.notes.push_back("appended the hyperparameters " + join(names, ", "));
}

// AWS's toolkit turns the Elastic Fabric Adapter on for these machines. NCCL may use plain TCP otherwise.
StringMap fabric_variables(const std::string& instance_type) {
  const Strings with_rdma = {"ml.p4d.24xlarge", "ml.p4de.24xlarge", "ml.p5.48xlarge",
                             "ml.p5e.48xlarge", "ml.trn1.32xlarge", "ml.p6e-gb200.36xlarge"};
  const Strings without_rdma = {"ml.g4dn.8xlarge", "ml.g4dn.12xlarge", "ml.g5.48xlarge", "ml.p3dn.24xlarge"};
  if (std::ranges::count(with_rdma, instance_type) > 0)
    return {{"FI_PROVIDER", "efa"}, {"FI_EFA_USE_DEVICE_RDMA", "1"}, {"RDMAV_FORK_SAFE", "1"}};
  if (std::ranges::count(without_rdma, instance_type) > 0) return {{"FI_PROVIDER", "efa"}};
  return {};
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
    const int port = host.integer("SM_MASTER_PORT", 1, max_port).value_or(default_port);
    topology.leader = parse_endpoint("resourceconfig.json: the first host", files.trainers.front(), port);
    topology.dirs = {.model = files.model_folder, .checkpoint = files.base + "/checkpoints", .logs = files.data_folder};
    for (const Json& channel : files.channels.items())
      topology.inputs[channel.key()] = cat(files.base, "/input/data/", channel.key());
    for (const Json& value : files.hyperparameters.items()) topology.parameters[value.key()] = plain_text(value);

    const BooleanStyle style = read_boolean_style(host);
    if (host.request("options/raw-args") != "true") {
      const Json appended = hyperparameters_to_append(host, files.hyperparameters);
      decode_arguments(host, to_arguments(appended, style), topology);
      note_hyperparameters(appended, style, topology);
    }
    topology.variables = toolkit_variables(host, files, to_arguments(files.hyperparameters, style));
    topology.variables.merge(fabric_variables(files.resources["current_instance_type"].text()));
    topology.habits.grace_seconds = grace_seconds;
    topology.habits.failure_file = files.base + "/output/failure";
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    shape.require_plain_nodes("SageMaker");
    Strings names;
    for (int node = 1; node <= shape.nodes; ++node) names.push_back(cat("algo-", node));
    std::ranges::sort(names);  // SageMaker sorts its hosts as text, so algo-10 comes before algo-2.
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
