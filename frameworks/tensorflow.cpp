// TensorFlow reads its cluster from TF_CONFIG, such as:
//   {"cluster": {"chief": ["10.0.0.1:40001"], "worker": ["10.0.0.2:40007"]}, "task": {"type": "worker", "index": 0}}
#include "base/parse_json.hpp"
#include "frameworks/packages.hpp"
#include "frameworks/variables.hpp"
#include "muster/kit/tf_config.hpp"

namespace muster::frameworks {
namespace {

// Scripts for a platform without a chief take worker 0 for it, and would then have two.
// ParameterServerStrategy needs one all the same.
bool wants_chief(const Json& inherited, const Roster& roster) {
  const Json& cluster = inherited["cluster"];
  const auto lists = [&](const char* type) { return !cluster[type].items().empty(); };
  return !roster.servers.empty() || !lists("worker") || lists("chief") || lists("master");
}

Plan tensorflow_plan(const PlanInput& input) {
  Plan plan = common_plan(input);
  // TensorFlow sizes its pools by the affinity mask alone, and on one core ParameterServerStrategy deadlocks: its
  // operations wait for each other in the only thread.
  constexpr int fewest_inter_op_threads = 4;
  for (Launch& launch : plan.launches) {
    set_tf_config(input, launch);
    const auto threads = static_cast<int>(parse_integer(launch.env.at("OMP_NUM_THREADS")).value_or(input.cpus));
    launch.env.try_emplace("TF_NUM_INTRAOP_THREADS", cat(threads));
    launch.env.try_emplace("TF_NUM_INTEROP_THREADS", cat(std::max(threads, fewest_inter_op_threads)));
  }
  return plan;
}

void check_tensorflow(const CheckupInput& input, Checkup& checkup) {
  const std::string version = tensorflow_version(*input.python);
  if (version.empty()) return;
  checkup.versions["tensorflow"] = version;
  const std::string cuda = input.python->constant("tensorflow", "python/platform/build_info.py", "cuda_version");
  check_cuda_build("tensorflow", cuda, input, checkup);
}

}  // namespace

void set_tf_config(const PlanInput& input, Launch& launch) {
  const Roster& roster = input.roster;
  // If the platform relied on a broken one, its plugin has refused it already.
  Json config = parse_json_or_null(value_of(input.inherited, "TF_CONFIG"));
  const kit::TaskNames names{.primary = wants_chief(config, roster) ? "chief" : ""};

  Strings trainers(roster.world_size());
  for (const Member& member : roster.trainers) {
    for (int worker = 0; worker < member.workers; ++worker) {
      trainers.at(member.first_rank + worker) = input.worker_endpoint(member, worker).text();
    }
  }
  Strings servers;
  for (const Member& member : roster.servers) servers.push_back(input.worker_endpoint(member, 0).text());

  Json task = config["task"];  // Its other keys, such as the trial, stay.
  const Replica replica = launch.rank >= 0 ? Replica{Role::trainer, launch.rank} : input.topology.replica;
  const Json identity = kit::write_task(replica, names);
  for (const Json& entry : identity.items()) task.set(entry.key(), entry);
  config.set("cluster", kit::write_pools(trainers, servers, names));
  config.set("task", task);
  launch.env["TF_CONFIG"] = config.dump();
}

std::string tensorflow_version(const PythonInstall& python) {
  if (!python.package("tensorflow")) return "";
  for (const char* distribution : {"tensorflow", "tensorflow_[cg]pu", "tensorflow_aarch64", "tf_nightly*"}) {
    std::string version = python.distribution_version(distribution);
    if (!version.empty()) return version;
  }
  return "";
}

Framework tensorflow_framework() {
  const KnownError master_task = {
      .signs = {"Unrecognized task_type: 'master'", "Disallowed task type found in", "task_type `master`"},
      .cause = "the platform calls its primary `master`, and TensorFlow accepts only `chief`",
      .cure = "run it with `muster run --framework tensorflow`, and do not set TF_CONFIG in the script",
      .permanent = true};
  const KnownError port_in_use = {
      .signs = {"Could not start gRPC server"},
      .cause = "the port in TF_CONFIG is in use, most often by an earlier round of training in the same script",
      .cure = "give each round a --stage of its own"};
  const KnownError late_strategy = {
      .signs = {"Collective ops must be configured at program startup"},
      .cause = "TensorFlow had already run something when the MultiWorkerMirroredStrategy was made",
      .cure = "make the strategy first, before any dataset, tensor or look at the devices",
      .permanent = true};
  const KnownError keras_3 = {
      .signs = {"Attempt to convert a value (PerReplica"},
      .cause = "Keras 3, which comes with TensorFlow from 2.16, does not work with MultiWorkerMirroredStrategy",
      .cure = "install tf-keras and set TF_USE_LEGACY_KERAS=1; in a loop of your own, pass such values to strategy.run",
      .permanent = true};
  return {.name = "tensorflow",
          .plan = tensorflow_plan,
          .plan_outside_roster = tensorflow_plan,
          .worker_per_gpu = false,
          .uses_servers = true,
          .errors = {.known = {master_task, port_in_use, late_strategy, keras_3},
                     .lost_peer = {"UnavailableError", "Collective ops is aborted"},
                     .timeout = {"Collective has timed out"},
                     .continued = {"errors_impl"}},
          .waits = {.frames = {"ops/gen_collective_ops.py", "eager/context.py:ensure_initialized"},
                    .computing_frames = {"eager/execute.py:quick_execute", "training/server_lib.py:join",
                                         "coordinator/cluster_coordinator.py"}},
          .checks = {check_tensorflow}};
}

}  // namespace muster::frameworks
