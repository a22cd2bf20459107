// The services and formats that metrics go to. Core knows them only as a MetricSink each.
#pragma once

#include "report/metrics.hpp"

namespace muster {

/// The SinkMaker that the command line hands to core.
NamedSinks make_metric_sinks(const Topology& topology, const Environment& env, const fs::path& events_folder,
                             const Warn& warn);

/// The file that Google's tuning service reads, as the cloudml-hypertune package writes it.
std::unique_ptr<MetricSink> make_hypertune_sink(fs::path file, std::string trial, Warn warn);

/// An event file in `folder`.
std::unique_ptr<MetricSink> make_tensorboard_sink(fs::path folder, const std::string& host);

/// MLflow's REST API, within Azure ML's limits. It loads libcurl when it first has something to send.
std::unique_ptr<MetricSink> make_mlflow_sink(const MetricSinks& settings, const Environment& env, const Warn& warn);

}  // namespace muster
