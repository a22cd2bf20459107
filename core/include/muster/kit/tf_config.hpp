// Reads and writes TF_CONFIG, and other variables of its form.
#pragma once

#include "muster/kit/emulation.hpp"

namespace muster::kit {

/// The task types by which a platform knows the roles.
struct TaskNames {
  std::string primary = "chief";  // "" where worker 0 leads
  std::string worker = "worker";
  std::string ps = "ps";
  std::string evaluator = "evaluator";
};

struct Cluster {
  std::vector<Endpoint> trainers;  // the primary, then the workers. Empty in a job of one that lists no address
  Replica replica;
  Counts counts;
  std::string trial;

  /// A topology with a node for each trainer, whatever their hosts.
  [[nodiscard]] Topology topology() const {
    Topology result;
    result.replica = replica;
    result.counts = counts;
    result.trial = trial;
    if (!trainers.empty()) result.leader = trainers.front();
    return result;
  }
};

namespace detail {

inline std::vector<Endpoint> read_pool(std::string_view source, const Json& pool) {
  const std::string where = cat(source, ": cluster.", pool.key());
  if (!pool.is_array() && !pool.is_null()) throw input_error(where, " is not a list; expected [\"HOST:PORT\", ...]");
  std::vector<Endpoint> endpoints;
  for (const Json& item : pool.items()) {
    const std::string item_source = cat(where, '[', endpoints.size(), ']');
    endpoints.push_back(parse_endpoint(item_source, item.text()));
  }
  return endpoints;
}

inline bool is_primary(const std::string& type, const TaskNames& names) {
  return type == "chief" || type == "master" || type == names.primary;
}

// Fills in the trainers and the counts, and returns the number of primaries: 0 or 1.
inline int read_pools(std::string_view source, const Json& pools, const TaskNames& names, Cluster& cluster) {
  std::vector<Endpoint> workers;
  for (const Json& pool : pools.items()) {
    const auto endpoints = read_pool(source, pool);
    if (is_primary(pool.key(), names)) {
      cluster.trainers.insert(cluster.trainers.end(), endpoints.begin(), endpoints.end());
    } else if (pool.key() == names.worker) {
      workers = endpoints;
    } else if (pool.key() == names.ps) {
      cluster.counts.ps = static_cast<int>(endpoints.size());
    } else if (pool.key() == names.evaluator) {
      cluster.counts.evaluator = static_cast<int>(endpoints.size());
    } else if (!endpoints.empty()) {
      throw input_error(source, ": cluster has the unknown key ", excerpt(pool.key()), "; expected ", names.primary,
                        ", ", names.worker, ", ", names.ps, " or ", names.evaluator);
    }
  }
  const int primaries = static_cast<int>(cluster.trainers.size());
  if (primaries > 1) throw input_error(source, ": cluster lists ", primaries, " primary replicas; expected one");
  cluster.trainers.insert(cluster.trainers.end(), workers.begin(), workers.end());
  cluster.counts.trainer = static_cast<int>(cluster.trainers.size());
  return primaries;
}

}  // namespace detail

/// Reads `{"cluster": {...}, "task": {...}}`. `chief` and `master` always name the primary. Errors name `source`.
///
///     {"cluster": {"chief": ["a.invalid:2222"], "worker": ["b.invalid:2222", "c.invalid:2222"]},
///      "task": {"type": "worker", "index": 1}}
///
/// The primary is trainer 0 and the workers follow it, so this task is trainer 2 of 3.
inline Cluster read_cluster(std::string_view source, const Json& config, const TaskNames& names = {}) {
  for (const char* key : {"cluster", "task"}) {
    if (config.has(key) && !config[key].is_object()) throw input_error(source, ": ", key, " is not an object");
  }
  for (const Json& entry : config.items()) {
    // A misspelt `cluster` must not turn the job into one of one.
    if (!config.has("cluster") && entry.is_object() && entry.key() != "task" && entry.key() != "job") {
      throw input_error(source, " has ", excerpt(entry.key()), "; expected the key cluster");
    }
  }
  Cluster cluster;
  const Json& task = config["task"];
  const std::string& type = task["type"].text();
  cluster.trial = task["trial"].text();
  const int primaries = detail::read_pools(source, config["cluster"], names, cluster);
  const auto index_below = [&](int count) {
    if (count == 0) throw input_error(source, ": task.type is ", excerpt(type), ", but cluster lists no such replica");
    return integer_in(cat(source, ": task.index of ", type), task["index"].text(), 0, count - 1);
  };

  if (cluster.trainers.empty()) {
    const bool leads = type.empty() || type == names.worker || detail::is_primary(type, names);
    const bool first = !task.has("index") || task["index"].text() == "0";
    if (!leads || !first || cluster.counts.ps > 0)
      throw input_error(source, ": cluster lists no primary and no worker");
    cluster.counts.trainer = 1;
  } else if (detail::is_primary(type, names)) {
    // The cluster need not list a primary: Azure Batch AI called worker 0 `master` without such a list.
    cluster.replica = {Role::trainer, index_below(1)};
  } else if (type == names.worker) {
    const int workers = cluster.counts.trainer - primaries;
    cluster.replica = {Role::trainer, primaries + index_below(workers)};
  } else if (type == names.ps) {
    cluster.replica = {Role::ps, index_below(cluster.counts.ps)};
  } else if (type == names.evaluator) {
    // TF_CONFIG may leave evaluators out of the cluster.
    const int limit = cluster.counts.evaluator > 0 ? cluster.counts.evaluator : max_replicas;
    const int index = index_below(limit);
    cluster.replica = {Role::evaluator, index};
    cluster.counts.evaluator = std::max(cluster.counts.evaluator, index + 1);
  } else {
    throw input_error(source, ": task.type is ", type.empty() ? "missing" : excerpt(type), "; expected ", names.primary,
                      ", ", names.worker, ", ", names.ps, " or ", names.evaluator);
  }
  return cluster;
}

/// The `task` object of a replica.
inline Json write_task(Replica replica, const TaskNames& names) {
  const auto task = [](const std::string& type, int index) { return Json::object({{"type", type}, {"index", index}}); };
  if (replica.role == Role::ps) return task(names.ps, replica.index);
  if (!replica.is_trainer()) return task(names.evaluator, replica.index);
  if (names.primary.empty()) return task(names.worker, replica.index);
  if (replica.is_leader()) return task(names.primary, 0);
  return task(names.worker, replica.index - 1);
}

/// The `cluster` object, without evaluators.
inline Json write_pools(Strings trainers, const Strings& ps, const TaskNames& names) {
  Json pools = Json::object();
  if (!names.primary.empty()) {
    pools.set(names.primary, Json::array(Strings{trainers.front()}));
    trainers.erase(trainers.begin());
  }
  if (!trainers.empty()) pools.set(names.worker, Json::array(trainers));
  if (!ps.empty()) pools.set(names.ps, Json::array(ps));
  return pools;
}

/// The TF_CONFIG of one replica of an emulated job.
inline Json write_cluster(const JobShape& shape, Replica replica, const TaskNames& names = {}) {
  const Json pools = write_pools(shape.addresses_of(Role::trainer), shape.addresses_of(Role::ps), names);
  return Json::object({{"cluster", pools}, {"task", write_task(replica, names)}, {"environment", "cloud"}});
}

}  // namespace muster::kit
