// AI Platform Training, and `gcloud ai-platform local train`. The master of a job of two is given:
//
//   TF_CONFIG={"cluster": {"master": ["master-0.invalid:2222"], "worker": ["worker-0.invalid:2222"]},
//              "task": {"type": "master", "index": 0},
//              "job": {"scale_tier": "CUSTOM", "region": "us-central1", "job_dir": "gs://bucket/run"}}
#include "google.hpp"
#include "job_file.hpp"

namespace muster {
namespace {

// A --job-dir argument wins over the job's description, because in a tuning job only the argument names the trial's
// own folder.
std::string job_dir(const kit::Host& host, const Json& job) {
  constexpr std::string_view option = "--job-dir";
  std::string folder = job["job_dir"].text();
  const Strings args = host.request_list("args");
  for (std::size_t at = 0; at < args.size(); ++at) {
    if (args[at] == option && at + 1 < args.size()) folder = args[at + 1];
    if (args[at].starts_with(cat(option, '='))) folder = args[at].substr(option.size() + 1);
  }
  return folder;
}

std::string setting(const kit::JobShape& shape, const std::string& name, const std::string& fallback) {
  return shape.settings.contains(name) ? shape.settings.at(name) : fallback;
}

Json emulated_job(const kit::JobShape& shape, const std::string& folder) {
  Json job = Json::object(
      {{"scale_tier", setting(shape, "scale_tier", "CUSTOM")}, {"region", "us-central1"}, {"run_on_raw_vm", true}});
  if (shape.nodes > 1) job.set("worker_count", cat(shape.nodes - 1));
  if (shape.ps > 0) job.set("parameter_server_count", cat(shape.ps));
  if (shape.evaluators > 0) job.set("evaluator_count", cat(shape.evaluators));
  if (!folder.empty()) job.set("job_dir", folder);
  return job;
}

// gcloud's local trainer runs plain processes on the user's machine. Of the service's habits it has only one.
Habits local_trainer_habits() {
  Habits habits;
  habits.ends_with_leader = true;
  return habits;
}

kit::EmulatedReplica emulate_replica(const kit::JobShape& shape, Replica replica) {
  // The service calls a custom container's primary `master`, unless the job file asks for `chief`.
  const kit::TaskNames names{.primary = setting(shape, "primary", "master")};
  const std::string folder = setting(shape, "job_dir", shape.storage);
  const Json job = emulated_job(shape, folder);
  Json config = google::with_trial(kit::write_cluster(shape, replica, names), shape);

  kit::EmulatedReplica emulated;
  emulated.name = cat(config["task"]["type"].text(), "-replica-", config["task"]["index"].text());
  emulated.machine = shape.machine_of(replica);
  emulated.env = google::torch_variables(shape, replica);
  emulated.env["CLUSTER_SPEC"] = config.dump();
  config.set("job", job);  // Only TF_CONFIG carries the job's description.
  emulated.env["TF_CONFIG"] = config.dump();
  emulated.env["CLOUD_ML_JOB"] = job.dump();
  emulated.env["CLOUD_ML_JOB_ID"] = "job_" + shape.job_id;
  if (!folder.empty()) emulated.extra_args = {"--job-dir", folder};
  google::add_common_settings(emulated, shape);
  return emulated;
}

struct AiPlatform {
  static constexpr const char* name = "aiplatform";
  static constexpr const char* summary = "AI Platform Training and gcloud's local trainer";

  static int score(const kit::Host& host) {
    const auto service = google::identify(host);
    const bool matches = service == google::Service::ai_platform || service == google::Service::gcloud_local;
    return matches ? MUSTER_SCORE_MATCH : MUSTER_SCORE_DECLINE;
  }

  static Topology describe(const kit::Host& host) {
    const char* variable = host.has("TF_CONFIG") ? "TF_CONFIG" : "CLUSTER_SPEC";
    Topology topology = google::describe(host, variable);
    if (google::identify(host) == google::Service::gcloud_local) topology.habits = local_trainer_habits();
    const Json job = google::job_description(host);
    // The cluster leaves the evaluators out, so only the job's description says how many there are.
    if (job.has("evaluator_count")) {
      const int stated = integer_in("TF_CONFIG: job.evaluator_count", job["evaluator_count"].text(), 0, max_replicas);
      topology.counts.evaluator = std::max(topology.counts.evaluator, stated);
    }
    const std::string folder = job_dir(host, job);
    if (!folder.empty()) {
      topology.dirs.model = folder;
      topology.outputs["job_dir"] = folder;
    }
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& asked) {
    google::check_shape(asked);
    const kit::JobShape shape = google::with_real_names(asked, {.primary = "master"});
    std::vector<kit::EmulatedReplica> replicas;
    for (const Replica replica : shape.replicas()) replicas.push_back(emulate_replica(shape, replica));
    return replicas;
  }

  static constexpr auto recognises = aiplatform::recognises;
  static constexpr auto read_job = aiplatform::read_job;
};

}  // namespace
}  // namespace muster

MUSTER_PLUGIN(muster::AiPlatform)
