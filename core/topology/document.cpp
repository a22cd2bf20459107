#include "topology/document.hpp"

#include "base/environment.hpp"
#include "topology/roster.hpp"

namespace muster {
namespace {

constexpr int json_schema = 1;

int integer(const StringMap& document, std::string_view key, int fallback, int low, int high) {
  const std::string& text = value_of(document, key);
  return integer_in(key, text.empty() ? cat(fallback) : text, low, high);
}

Role read_role(const std::string& name) {
  for (const Role role : {Role::trainer, Role::ps, Role::evaluator}) {
    if (name.empty() || name == role_name(role)) return role;
  }
  throw input_error("replica/role is ", excerpt(name), "; expected trainer, ps or evaluator");
}

NodePlace read_place(const StringMap& document, int index, int trainers) {
  NodePlace place;
  place.count = integer(document, "node/count", trainers, 1, trainers);
  place.index = integer(document, "node/index", index, 0, place.count - 1);
  place.local_count = integer(document, "node/local_count", 1, 1, trainers - place.count + 1);
  place.local_index = integer(document, "node/local_index", 0, 0, place.local_count - 1);
  if (index == 0 && (place.index != 0 || place.local_index != 0))
    throw input_error("trainer 0 must be first on node 0");
  return place;
}

Scheduler read_scheduler(const StringMap& document) {
  Scheduler scheduler{.signals_whole_job = value_of(document, "signals_whole_job") == "true",
                      .may_signal_every_process = value_of(document, "may_signal_every_process") == "true",
                      .shares_log = value_of(document, "shares_log") == "true",
                      .has_munge = value_of(document, "has_munge") == "true",
                      .end_time = read_unix_time(value_of(document, "end_time")),
                      .end_time_command = list_of(document, "end_time_command"),
                      .state_command = list_of(document, "state_command"),
                      .may_requeue_command = list_of(document, "may_requeue_command"),
                      .requeue_command = list_of(document, "requeue_command")};
  for (const StringMap& cause : records_of(document, "stop_causes"))
    scheduler.stop_causes.push_back({value_of(cause, "mark"), value_of(cause, "text")});
  return scheduler;
}

Habits read_habits(const StringMap& document) {
  Habits habits;
  habits.grace_seconds = integer(document, "habits/grace_seconds", habits.grace_seconds, 0, longest_grace_seconds);
  habits.is_grace_known = value_of(document, "habits/is_grace_known") != "false";
  habits.survival_setting = value_of(document, "habits/survival_setting");
  habits.scheduler = read_scheduler(with_prefix(document, "scheduler/"));
  habits.replicas_return = value_of(document, "habits/replicas_return") == "true";
  habits.ends_with_leader = value_of(document, "habits/ends_with_leader") == "true";
  habits.json_logs = value_of(document, "habits/json_logs") == "true";
  habits.failure_file = value_of(document, "habits/failure_file");
  habits.replicas_setting = value_of(document, "habits/replicas_setting");
  habits.shm_setting = value_of(document, "habits/shm_setting");
  const StringMap sinks = with_prefix(document, "metrics/");
  habits.metrics = {value_of(sinks, "hypertune_file"), value_of(sinks, "mlflow_url"), value_of(sinks, "mlflow_run"),
                    value_of(sinks, "mlflow_token_variable"), value_of(sinks, "mlflow_refresh_url")};
  habits.mounts = with_prefix(document, "habits/mounts/");
  return habits;
}

StringMap read_paths(const StringMap& document, std::string_view prefix, const Habits& habits) {
  StringMap paths = with_prefix(document, prefix);
  for (auto& [name, path] : paths) path = habits.locate(path);
  return paths;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json to_json(const StringMap& entries) {
  Json json = Json::object();
  for (const auto& [name, value] : entries) json.push(value, name);
  return json;
}

Json to_json(const NodePlace& node) {
  return Json::object({{"index", node.index},
                       {"count", node.count},
                       {"local_index", node.local_index},
                       {"local_count", node.local_count}});
}

}  // namespace

std::int64_t read_unix_time(std::string_view text) {
  constexpr std::int64_t latest = std::numeric_limits<std::uint32_t>::max();
  return std::clamp<std::int64_t>(parse_integer(text).value_or(0), 0, latest);
}

Topology read_topology(const std::string& platform, const StringMap& document) {
  Topology topology;
  topology.platform = platform;
  topology.job_id = value_of(document, "job/id");
  topology.trial = value_of(document, "job/trial");
  topology.counts = {integer(document, "counts/trainer", 1, 1, max_replicas),
                     integer(document, "counts/ps", 0, 0, max_replicas),
                     integer(document, "counts/evaluator", 0, 0, max_replicas)};
  Replica& replica = topology.replica;
  replica.role = read_role(value_of(document, "replica/role"));
  replica.index = integer(document, "replica/index", 0, 0, topology.counts.of(replica.role) - 1);
  if (replica.is_trainer()) topology.node = read_place(document, replica.index, topology.counts.trainer);

  if (const std::string& leader = value_of(document, "leader"); !leader.empty()) {
    topology.leader = parse_endpoint("leader", leader);
  } else if (topology.counts.trainer > 1 || !replica.is_trainer()) {
    throw input_error("leader is missing; a job of several replicas needs HOST:PORT there");
  }

  topology.habits = read_habits(document);
  const StringMap dirs = read_paths(document, "dirs/", topology.habits);
  topology.dirs = {value_of(dirs, "model"), value_of(dirs, "checkpoint"), value_of(dirs, "logs")};
  topology.inputs = read_paths(document, "inputs/", topology.habits);
  topology.outputs = read_paths(document, "outputs/", topology.habits);
  topology.parameters = with_prefix(document, "parameters/");
  topology.variables = with_prefix(document, "variables/");
  // The plugin ABI spells these two as variables.
  if (const auto host = topology.variables.extract("MUSTER_FALLBACK_LEADER"))
    topology.fallback_leader_host = host.mapped();
  if (const auto device = topology.variables.extract("LOCAL_RANK"))
    topology.device = integer_in("variables/LOCAL_RANK", device.mapped(), 0, max_replicas);
  topology.workers = integer(document, "workers", 0, 0, max_workers_per_replica);
  topology.args = list_of(document, "args");
  topology.args_decoded = !topology.args.empty() || value_of(document, "args_decoded") == "true";
  topology.notes = list_of(document, "notes");
  topology.restarts = integer(document, "job/restarts", 0, 0, max_replicas);
  topology.min_nodes = integer(document, "min_nodes", 0, 0, topology.counts.trainer);
  topology.host_name = value_of(document, "host_name");
  return topology;
}

Json to_json(const Topology& topology) {
  const auto& [trainers, ps, evaluators] = topology.counts;
  const auto& leader = topology.leader;
  return Json::object({
      {"schema", json_schema},
      {"platform", topology.platform},
      {"job", Json::object({{"id", text_or_null(topology.job_id)}, {"trial", text_or_null(topology.trial)}})},
      {"replica", Json::object({{"role", role_name(topology.replica.role)}, {"index", topology.replica.index}})},
      {"counts", Json::object({{"trainer", trainers}, {"ps", ps}, {"evaluator", evaluators}})},
      {"node", topology.node ? to_json(*topology.node) : Json()},
      {"leader", leader ? Json::object({{"host", leader->host}, {"port", leader->port}}) : Json()},
      {"dirs", Json::object({{"model", text_or_null(topology.dirs.model)},
                             {"checkpoint", text_or_null(topology.dirs.checkpoint)},
                             {"logs", text_or_null(topology.dirs.logs)}})},
      {"inputs", to_json(topology.inputs)},
      {"outputs", to_json(topology.outputs)},
      {"parameters", to_json(topology.parameters)},
      {"args", Json::array(topology.args)},
  });
}

}  // namespace muster
