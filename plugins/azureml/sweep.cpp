// The keys that make a job a sweep:
//
//   sampling_algorithm: random
//   search_space:
//     lr: {type: loguniform, min_value: -9, max_value: -2}
//     hidden: {type: choice, values: [64, 128]}
//   objective: {primary_metric: accuracy, goal: maximize}
//   limits: {max_total_trials: 20}
#include "job_file.hpp"

namespace muster::azureml {
namespace {

using kit::Field;

double required_number(const Field& field, double fallback) { return field.required("give a number").number(fallback); }

kit::Parameter read_choice(const Field& spec) {
  kit::Parameter parameter{.name = spec.key()};
  for (const Field& value : spec["values"].items()) {
    if (value.json().is_object()) {
      parameter.values.push_back(value.json().dump());
    } else {
      parameter.values.push_back(python_text(value));
    }
  }
  if (parameter.values.empty()) spec["values"].error("is empty", "list the values");
  return parameter;
}

// A whole number from 0 up to `upper`, which is itself left out.
kit::Parameter read_randint(const Field& spec) {
  const int bound = spec["upper"].required("give a number").integer(1, 1);
  return {.name = spec.key(), .kind = "uniform", .first = 0, .second = bound - 1.0, .step = 1};
}

kit::Parameter read_normal(const Field& spec, bool is_logarithmic) {
  kit::Parameter parameter{.name = spec.key(), .kind = is_logarithmic ? "log_normal" : "normal"};
  parameter.first = required_number(spec["mu"], 0);
  parameter.second = required_number(spec["sigma"], 1);
  return parameter;
}

kit::Parameter read_uniform(const Field& spec, bool is_logarithmic) {
  const double low = required_number(spec["min_value"], -1);
  const double high = required_number(spec["max_value"], 1);
  if (high <= low) spec["max_value"].error("is not above min_value", "give a range");
  // Azure ML takes the bounds of a logarithmic range as exponents of e.
  if (is_logarithmic)
    return {.name = spec.key(), .kind = "log_uniform", .first = std::exp(low), .second = std::exp(high)};
  return {.name = spec.key(), .kind = "uniform", .first = low, .second = high};
}

kit::Parameter read_parameter(const Field& spec) {
  spec["type"].required("write choice, uniform or another distribution");
  const std::string type =
      spec["type"].one_of("choice randint uniform loguniform normal lognormal quniform qloguniform qnormal qlognormal");
  if (type.empty()) return {.name = spec.key()};
  if (type == "choice") return read_choice(spec);
  if (type == "randint") return read_randint(spec);

  const bool is_logarithmic = contains(type, "log");
  kit::Parameter parameter;
  if (type.ends_with("normal")) {
    parameter = read_normal(spec, is_logarithmic);
  } else {
    parameter = read_uniform(spec, is_logarithmic);
  }
  const bool is_quantized = type.starts_with('q');
  if (is_quantized) parameter.step = required_number(spec["q"], 1);
  return parameter;
}

}  // namespace

kit::Tuning read_sweep(const Field& file) {
  constexpr int most_trials = 1000;
  const Field objective = file["objective"];
  const Field sampling = file["sampling_algorithm"].required("write random, grid or bayesian");
  // The algorithm is given either by its name alone, or as a mapping with more settings.
  const bool has_settings = sampling.json().is_object();
  const Field algorithm = has_settings ? sampling["type"] : sampling;
  const Field limits = file["limits"].required("add `limits: {max_total_trials: N}`");

  kit::Tuning tuning;
  tuning.metric = objective["primary_metric"].required("name the metric").text();
  objective["goal"].required("write maximize or minimize");
  tuning.maximize = objective["goal"].one_of("maximize minimize") != "minimize";
  tuning.algorithm = algorithm.one_of("random grid bayesian");
  if (tuning.algorithm == "bayesian") tuning.algorithm = "Bayesian";  // Messages show this name.
  tuning.max_trials = limits["max_total_trials"].integer(most_trials, 1, most_trials);
  tuning.seed = sampling["seed"].integer(0, 0);

  file["search_space"].required("list what to tune");
  for (const Field& spec : file["search_space"].members()) {
    const kit::Parameter parameter = read_parameter(spec);
    if (tuning.algorithm == "grid" && parameter.kind != "choice")
      spec["type"].error("is not choice, which is all that a grid takes", "list its values, or sample at random");
    tuning.parameters.push_back(parameter);
  }
  return tuning;
}

}  // namespace muster::azureml
