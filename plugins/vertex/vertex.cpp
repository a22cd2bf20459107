// Vertex AI custom training. The second replica of two is given:
//
//   CLUSTER_SPEC={"cluster": {"workerpool0": ["pool0-0.invalid:2222"], "workerpool1": ["pool1-0.invalid:2222"]},
//                 "task": {"type": "workerpool1", "index": 0}, "job": "{\"job_args\":[]}"}
//   CLOUD_ML_JOB_ID=4711
//   AIP_MODEL_DIR=gs://bucket/run/model/
#include "google.hpp"
#include "job_file.hpp"

namespace muster {
namespace {

// The service sends the job as a string that holds JSON.
constexpr const char* emulated_job = R"({"python_module":"","package_uris":[],"job_args":[]})";

Json cluster_spec(const kit::JobShape& shape, Replica replica) {
  // In a job of one replica, the service calls the only pool `chief` and not workerpool0.
  const bool alone = shape.replicas().size() == 1;
  const kit::TaskNames names = alone ? kit::TaskNames{} : google::pool_names;
  Json spec = kit::write_cluster(shape, replica, names);
  // Unlike TF_CONFIG, CLUSTER_SPEC lists the evaluators.
  if (shape.evaluators > 0) {
    Json pools = spec["cluster"];
    pools.set(google::pool_names.evaluator, Json::array(shape.addresses_of(Role::evaluator)));
    spec.set("cluster", pools);
  }
  if (shape.isolated && !alone) spec.set("open_ports", Json::array(std::vector{3333}));
  spec.set("job", emulated_job);
  return google::with_trial(spec, shape);
}

struct Vertex {
  static constexpr const char* name = "vertex";
  static constexpr const char* summary = "Vertex AI custom training and tuning jobs";

  static int score(const kit::Host& host) {
    return google::identify(host) == google::Service::vertex ? MUSTER_SCORE_MATCH : MUSTER_SCORE_DECLINE;
  }

  static Topology describe(const kit::Host& host) {
    const char* cluster_variable = host.has("CLUSTER_SPEC") ? "CLUSTER_SPEC" : "TF_CONFIG";
    Topology topology = google::describe(host, cluster_variable);
    topology.habits.mounts = {{"gs://", "/gcs/"}};
    topology.dirs.model = host.env("AIP_MODEL_DIR");
    topology.dirs.checkpoint = host.env("AIP_CHECKPOINT_DIR");
    topology.dirs.logs = host.env("AIP_TENSORBOARD_LOG_DIR");
    for (const char* input : {"training", "validation", "test"}) {
      const std::string variable = cat("AIP_", upper(input), "_DATA_URI");
      if (host.has(variable)) topology.inputs[input] = host.env(variable);
    }
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& asked) {
    google::check_shape(asked);
    const kit::JobShape shape = google::with_real_names(asked, google::pool_names);
    std::vector<kit::EmulatedReplica> replicas;
    for (const Replica replica : shape.replicas()) {
      StringMap env = google::torch_variables(shape, replica);
      env.insert({{"CLUSTER_SPEC", cluster_spec(shape, replica).dump()},
                  {"CLOUD_ML_JOB", emulated_job},
                  {"CLOUD_ML_JOB_ID", shape.job_id},
                  {"CLOUD_ML_PROJECT_ID", "100000000001"},
                  {"CLOUD_ML_REGION", "us-central1"},
                  {"AIP_USE_CUSTOM_CONTAINER", "true"}});
      if (shape.replicas().size() > 1)
        env["TF_CONFIG"] = google::with_trial(kit::write_cluster(shape, replica), shape).dump();
      if (!shape.storage.empty()) {
        env.insert({{"AIP_MODEL_DIR", shape.storage + "/model/"},
                    {"AIP_CHECKPOINT_DIR", shape.storage + "/checkpoints/"},
                    {"AIP_TENSORBOARD_LOG_DIR", shape.storage + "/logs/"}});
      }
      const Json task = kit::write_task(replica, google::pool_names);
      kit::EmulatedReplica emulated{.name = cat(task["type"].text(), '-', task["index"].text()),
                                    .machine = shape.machine_of(replica),
                                    .env = env};
      google::add_common_settings(emulated, shape);
      replicas.push_back(emulated);
    }
    return replicas;
  }

  static constexpr bool reads_yaml_1_1 = true;
  static constexpr auto recognises = vertex::recognises;
  static constexpr auto read_job = vertex::read_job;
};

}  // namespace
}  // namespace muster

MUSTER_PLUGIN(muster::Vertex)
