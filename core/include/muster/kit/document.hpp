// Writes values as the flat documents that cross the plugin boundary.
#pragma once

#include "muster/topology.hpp"

namespace muster::kit {

inline void put_list(StringMap& document, std::string_view key, const Strings& items) {
  for (std::size_t index = 0; index < items.size(); ++index) document[cat(key, '/', index)] = items[index];
}

inline void put_map(StringMap& document, std::string_view key, const StringMap& entries) {
  for (const auto& [name, value] : entries) document[cat(key, '/', name)] = value;
}

inline const char* flag(bool value) { return value ? "true" : "false"; }

inline StringMap to_document(const Scheduler& scheduler) {
  StringMap document = {{"signals_whole_job", flag(scheduler.signals_whole_job)},
                        {"may_signal_every_process", flag(scheduler.may_signal_every_process)},
                        {"shares_log", flag(scheduler.shares_log)},
                        {"has_munge", flag(scheduler.has_munge)},
                        {"end_time", cat(scheduler.end_time)}};
  put_list(document, "end_time_command", scheduler.end_time_command);
  put_list(document, "state_command", scheduler.state_command);
  put_list(document, "may_requeue_command", scheduler.may_requeue_command);
  put_list(document, "requeue_command", scheduler.requeue_command);
  for (std::size_t index = 0; index < scheduler.stop_causes.size(); ++index) {
    const auto& [mark, text] = scheduler.stop_causes[index];
    put_map(document, cat("stop_causes/", index), {{"mark", mark}, {"text", text}});
  }
  return document;
}

inline StringMap to_document(const Topology& topology) {
  const Habits& habits = topology.habits;
  StringMap document = {
      {"job/id", topology.job_id},
      {"job/trial", topology.trial},
      {"job/restarts", cat(topology.restarts)},
      {"min_nodes", cat(topology.min_nodes)},
      {"host_name", topology.host_name},
      {"replica/role", role_name(topology.replica.role)},
      {"replica/index", cat(topology.replica.index)},
      {"counts/trainer", cat(topology.counts.trainer)},
      {"counts/ps", cat(topology.counts.ps)},
      {"counts/evaluator", cat(topology.counts.evaluator)},
      {"leader", topology.leader ? topology.leader->text() : ""},
      {"workers", cat(topology.workers)},
      {"args_decoded", flag(topology.args_decoded)},
      {"dirs/model", topology.dirs.model},
      {"dirs/checkpoint", topology.dirs.checkpoint},
      {"dirs/logs", topology.dirs.logs},
      {"habits/grace_seconds", cat(habits.grace_seconds)},
      {"habits/is_grace_known", flag(habits.is_grace_known)},
      {"habits/survival_setting", habits.survival_setting},
      {"habits/replicas_return", flag(habits.replicas_return)},
      {"habits/ends_with_leader", flag(habits.ends_with_leader)},
      {"habits/json_logs", flag(habits.json_logs)},
      {"habits/failure_file", habits.failure_file},
      {"habits/replicas_setting", habits.replicas_setting},
      {"habits/shm_setting", habits.shm_setting},
      {"metrics/hypertune_file", habits.metrics.hypertune_file},
      {"metrics/mlflow_url", habits.metrics.mlflow_url},
      {"metrics/mlflow_run", habits.metrics.mlflow_run},
      {"metrics/mlflow_token_variable", habits.metrics.mlflow_token_variable},
      {"metrics/mlflow_refresh_url", habits.metrics.mlflow_refresh_url},
  };
  if (const auto& node = topology.node) {
    put_map(document, "node",
            {{"index", cat(node->index)},
             {"count", cat(node->count)},
             {"local_index", cat(node->local_index)},
             {"local_count", cat(node->local_count)}});
  }
  put_map(document, "habits/mounts", habits.mounts);
  put_map(document, "scheduler", to_document(habits.scheduler));
  put_map(document, "inputs", topology.inputs);
  put_map(document, "outputs", topology.outputs);
  put_map(document, "parameters", topology.parameters);
  put_map(document, "variables", topology.variables);
  if (topology.device) document["variables/LOCAL_RANK"] = cat(*topology.device);
  if (!topology.fallback_leader_host.empty())
    document["variables/MUSTER_FALLBACK_LEADER"] = topology.fallback_leader_host;
  put_list(document, "args", topology.args);
  put_list(document, "notes", topology.notes);
  return document;
}

}  // namespace muster::kit
