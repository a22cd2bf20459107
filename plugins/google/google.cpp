#include "google.hpp"

namespace muster::google {
namespace {

Json parse_or_null(const kit::Host& host, const std::string& text) {
  try {
    return host.parse("", text);
  } catch (const Error&) {
    return {};
  }
}

bool primary_host_contains(const Json& config, std::string_view part) {
  return std::ranges::any_of(Strings{"chief", "master"}, [&](const std::string& key) {
    const auto& hosts = config["cluster"][key].items();
    return !hosts.empty() && contains(hosts.front().text(), part);
  });
}

// The third pool may be Google's Reduction Server, which runs neither the job's image nor Muster. TF_CONFIG is
// documented to list parameter servers, and TensorFlow by itself would use none that it leaves out.
bool has_reduction_servers(const kit::Host& host, const Json& config, const Counts& counts) {
  if (counts.ps == 0 || !uses_pools(config) || config["task"]["type"].text() == pool_names.ps) return false;
  const Json job = job_description(host);
  for (const char* key : {"workerPoolSpecs", "worker_pool_specs"}) {
    const auto& pools = job[key].items();
    if (pools.size() > 2 && contains(pools[2].dump(), "reductionserver")) return true;
  }
  const Json tf_cluster = parse_or_null(host, host.env("TF_CONFIG"))["cluster"];
  return !tf_cluster.items().empty() && !tf_cluster.has("ps") && !tf_cluster.has(pool_names.ps);
}

}  // namespace

bool uses_pools(const Json& config) {
  return std::ranges::any_of(config["cluster"].items(),
                             [](const Json& pool) { return pool.key().starts_with("workerpool"); });
}

Json job_description(const kit::Host& host) {
  if (Json job = parse_or_null(host, host.env("CLOUD_ML_JOB")); job.is_object()) return job;
  for (const char* variable : {"CLUSTER_SPEC", "TF_CONFIG"}) {
    Json job = parse_or_null(host, host.env(variable))["job"];
    if (job.kind() == Json::Kind::string) job = parse_or_null(host, job.text());
    if (job.is_object()) return job;
  }
  return {};
}

// Neither service announces itself, and both set CLUSTER_SPEC, TF_CONFIG and CLOUD_ML_JOB_ID. So they are told apart by
// what is in those variables, with the surest signs first. vertex.cpp and aiplatform.cpp each have a sample.
Service identify(const kit::Host& host) {
  const Json spec = parse_or_null(host, host.env("CLUSTER_SPEC"));
  const Json tf_config = parse_or_null(host, host.env("TF_CONFIG"));
  const Json job = job_description(host);
  const auto primary_host_has = [&](std::string_view part) {
    return primary_host_contains(spec, part) || primary_host_contains(tf_config, part);
  };

  const bool has_vertex_cluster = uses_pools(spec) || primary_host_has("workerpool");
  const bool has_vertex_job = job.has("job_args") || job.has("workerPoolSpecs") || job.has("worker_pool_specs");
  if (has_vertex_cluster || has_vertex_job || host.has("AIP_USE_CUSTOM_CONTAINER")) return Service::vertex;

  const bool has_ai_platform_job =
      job.has("region") || job.has("scale_tier") || job.has("job_dir") || job.has("run_on_raw_vm");
  if (has_ai_platform_job || primary_host_has("cmle-training-master")) return Service::ai_platform;
  if (job.has("job_name") && job.has("args")) return Service::gcloud_local;

  const bool is_google = host.has("CLOUD_ML_JOB_ID") || tf_config["task"].has("cloud");
  if (!is_google) return Service::none;
  // It is one of the two, but has none of the signs above. Only AI Platform is known to call its primary `master`.
  if (tf_config["cluster"].has("master") || spec["cluster"].has("master")) return Service::ai_platform;
  if (spec.is_object()) return Service::vertex;
  if (tf_config.is_object()) return Service::ai_platform;
  return Service::none;
}

Topology describe(const kit::Host& host, const std::string& variable) {
  const Json config = host.object(variable);
  if (variable == "CLUSTER_SPEC" && config.is_object() && config["cluster"].items().empty()) {
    throw input_error(R"(CLUSTER_SPEC has no cluster; expected {"cluster": {...}, "task": {...}})");
  }
  if (config.is_null() && host.integer("WORLD_SIZE", 1, max_replicas).value_or(1) > 1) {
    throw input_error("WORLD_SIZE is ", host.env("WORLD_SIZE"), ", but neither CLUSTER_SPEC nor TF_CONFIG is set");
  }
  if (uses_pools(config) && config["cluster"][pool_names.primary].items().empty()) {
    throw input_error(variable, ": cluster has no workerpool0; expected one primary replica there");
  }
  const kit::TaskNames names = uses_pools(config) ? pool_names : kit::TaskNames{};
  Topology topology = kit::read_cluster(variable, config, names).topology();
  if (has_reduction_servers(host, config, topology.counts)) topology.counts.ps = 0;
  topology.job_id = host.env("CLOUD_ML_JOB_ID");
  if (topology.trial.empty()) topology.trial = host.env("CLOUD_ML_TRIAL_ID");

  Habits& habits = topology.habits;
  habits.ends_with_leader = true;
  habits.replicas_return = true;
  habits.json_logs = true;
  habits.metrics.hypertune_file = "/tmp/hypertune/output.metrics";
  if (host.has("CLOUD_ML_HP_METRIC_FILE")) habits.metrics.hypertune_file = host.env("CLOUD_ML_HP_METRIC_FILE");
  habits.failure_file = host.env("TERMINATION_LOG");
  if (habits.failure_file.empty() && host.file("/dev/termination-log")) habits.failure_file = "/dev/termination-log";
  return topology;
}

void check_shape(const kit::JobShape& shape) {
  if (!shape.distribution.empty()) throw usage_error("this platform has no distributions; leave out --distribution");
  if (shape.replicas_per_node > 1) {
    throw usage_error(
        "this platform starts one replica per node; for several workers there, use "
        "`muster run --procs-per-node` in place of --replicas-per-node");
  }
}

kit::JobShape with_real_names(kit::JobShape shape, const kit::TaskNames& tasks) {
  constexpr int port = 2222;
  if (!shape.isolated) return shape;
  for (const Replica replica : shape.replicas()) {
    const Json task = kit::write_task(replica, tasks);
    shape.hosts.at(shape.machine_of(replica)) =
        cat("cmle-training-", task["type"].text(), '-', shape.job_id.substr(0, 10), '-', task["index"].text());
  }
  std::ranges::fill(shape.ports, port);
  return shape;
}

void add_common_settings(kit::EmulatedReplica& replica, const kit::JobShape& shape) {
  replica.env["CLOUD_ML_HP_METRIC_FILE"] = shape.scratch + "/hypertune/output.metrics";
  if (!shape.trial.empty()) replica.env["CLOUD_ML_TRIAL_ID"] = shape.trial;
  if (!shape.isolated) return;
  // The advertised name belongs to a Kubernetes service that forwards only these ports. The pod's own name has a random
  // ending, which a fixed one stands in for.
  replica.service_name = shape.hosts.at(replica.machine);
  replica.service_ports = {"2222", "3333", "6000"};
  replica.host_name = replica.service_name + "-x7k2p";
  replica.is_init = true;
}

Json with_trial(Json config, const kit::JobShape& shape) {
  Json task = config["task"];
  if (!shape.trial.empty()) task.set("trial", shape.trial);
  config.set("task", task);
  return config;
}

StringMap torch_variables(const kit::JobShape& shape, Replica replica) {
  const int world_size = shape.nodes + shape.ps;
  if (world_size == 1 || replica.role == Role::evaluator) return {};
  const Endpoint leader = shape.endpoint_of({});
  return kit::write_torch_ranks(leader, shape.machine_of(replica), world_size);
}

}  // namespace muster::google
