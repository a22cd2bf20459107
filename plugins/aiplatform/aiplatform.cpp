// AI Platform Training, and `gcloud ai-platform local train`.
#include "google.hpp"
#include "job_file.hpp"

namespace muster {
namespace {

// The argument comes first: in a tuning job only it has the trial's folder.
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

struct AiPlatform {
  static constexpr const char* name = "aiplatform";
  static constexpr const char* summary = "AI Platform Training and gcloud's local trainer";

  static int score(const kit::Host& host) {
    const auto service = google::identify(host);
    const bool mine = service == google::Service::ai_platform || service == google::Service::gcloud_local;
    return mine ? MUSTER_SCORE_MATCH : MUSTER_SCORE_DECLINE;
  }

  static Topology describe(const kit::Host& host) {
    Topology topology = google::describe(host, host.has("TF_CONFIG") ? "TF_CONFIG" : "CLUSTER_SPEC");
    if (google::identify(host) == google::Service::gcloud_local) {
      topology.habits = {};
      topology.habits.ends_with_leader = true;
    }
    const Json job = google::job_description(host);
    if (job.has("evaluator_count")) {
      const int stated = integer_in("TF_CONFIG: job.evaluator_count", job["evaluator_count"].text(), 0, max_replicas);
      topology.counts.evaluator = std::max(topology.counts.evaluator, stated);
    }
    if (const std::string folder = job_dir(host, job); !folder.empty()) {
      topology.outputs["job_dir"] = topology.dirs.model = folder;
    }
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& asked) {
    google::check_shape(asked);
    const kit::JobShape shape = google::with_real_names(asked, {.primary = "master"});
    const kit::TaskNames names{.primary =
                                   setting(shape, "primary", "master")};  // `master` is what a custom container gets.
    const std::string folder = setting(shape, "job_dir", shape.storage);
    const Json job = emulated_job(shape, folder);
    const Strings extra_args = folder.empty() ? Strings{} : Strings{"--job-dir", folder};
    std::vector<kit::EmulatedReplica> replicas;
    for (const Replica replica : shape.replicas()) {
      Json config = google::with_trial(kit::write_cluster(shape, replica, names), shape);
      const std::string label = cat(config["task"]["type"].text(), "-replica-", config["task"]["index"].text());
      StringMap env = google::torch_variables(shape, replica);
      env["CLUSTER_SPEC"] = config.dump();
      config.set("job", job);
      env.insert(
          {{"TF_CONFIG", config.dump()}, {"CLOUD_ML_JOB", job.dump()}, {"CLOUD_ML_JOB_ID", "job_" + shape.job_id}});
      replicas.push_back({label, shape.machine_of(replica), env, extra_args});
      google::complete(replicas.back(), shape);
    }
    return replicas;
  }

  static constexpr auto recognises = aiplatform::recognises;
  static constexpr auto read_job = aiplatform::read_job;
};

}  // namespace
}  // namespace muster

MUSTER_PLUGIN(muster::AiPlatform)
