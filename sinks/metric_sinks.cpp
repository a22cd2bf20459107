#include "sinks/metric_sinks.hpp"

#include "io/network.hpp"

namespace muster {

NamedSinks make_metric_sinks(const Topology& topology, const Environment& env, const fs::path& events_folder,
                             const Warn& warn) {
  const MetricSinks& wanted = topology.habits.metrics;
  NamedSinks sinks;
  if (!events_folder.empty()) sinks["TensorBoard's folder"] = make_tensorboard_sink(events_folder, host_name());
  if (!wanted.hypertune_file.empty())
    sinks["the hypertune file"] = make_hypertune_sink(wanted.hypertune_file, topology.trial, warn);
  if (!wanted.mlflow_url.empty()) sinks["MLflow"] = make_mlflow_sink(wanted, env, warn);
  return sinks;
}

}  // namespace muster
