#include "job_file.hpp"

namespace muster::azureml {
namespace {

using kit::Field;

kit::Parameter read_parameter(const Field& spec) {
  const std::string type =
      spec["type"]
          .required("write choice, uniform or another distribution")
          .one_of("choice randint uniform loguniform normal lognormal quniform qloguniform qnormal qlognormal");
  const auto needed = [&](const char* key, double fallback) {
    return spec[key].required("give a number").number(fallback);
  };
  kit::Parameter parameter{spec.key()};
  if (type == "choice") {
    for (const Field& value : spec.allow("type values")["values"].items())
      parameter.values.push_back(value.json().is_object() ? value.json().dump() : python_text(value));
    if (parameter.values.empty()) spec["values"].error("is empty", "list the values");
  } else if (type == "randint") {
    parameter = {
        spec.key(), "uniform", {}, 0, spec.allow("type upper")["upper"].required("give a number").integer(1, 1) - 1.0,
        1};
  } else if (type.ends_with("normal")) {
    spec.allow("type mu sigma q");
    parameter = {spec.key(), contains(type, "log") ? "log_normal" : "normal", {}, needed("mu", 0), needed("sigma", 1)};
  } else if (!type.empty()) {
    spec.allow("type min_value max_value q");
    parameter = {spec.key(), "uniform", {}, needed("min_value", -1), needed("max_value", 1)};
    if (parameter.second <= parameter.first) spec["max_value"].error("is not above min_value", "give a range");
    if (contains(type, "log"))
      parameter = {spec.key(), "log_uniform", {}, std::exp(parameter.first), std::exp(parameter.second)};
  }
  if (type.starts_with('q')) parameter.step = needed("q", 1);
  return parameter;
}

}  // namespace

kit::Tuning read_sweep(const Field& file) {
  constexpr int most_trials = 1000;
  const Field objective = file["objective"].allow("primary_metric goal");
  const Field sampling = file["sampling_algorithm"].required("write random, grid or bayesian");
  const Field type = sampling.json().is_object() ? sampling.allow("type seed rule logbase")["type"] : sampling;
  const Field limits = file["limits"]
                           .required("add `limits: {max_total_trials: N}`")
                           .allow("max_total_trials max_concurrent_trials timeout trial_timeout");
  file["early_termination"].allow(
      "type evaluation_interval delay_evaluation slack_factor slack_amount truncation_percentage");

  kit::Tuning tuning{
      .metric = objective["primary_metric"].required("name the metric").text(),
      .maximize = objective["goal"].required("write maximize or minimize").one_of("maximize minimize") != "minimize",
      .algorithm = type.one_of("random grid bayesian"),
      .max_trials = limits["max_total_trials"].integer(most_trials, 1, most_trials),
      .seed = sampling["seed"].integer(0, 0)};
  if (tuning.algorithm == "bayesian") tuning.algorithm = "Bayesian";
  for (const Field& spec : file["search_space"].required("list what to tune").members()) {
    if (tuning.parameters.emplace_back(read_parameter(spec)).kind != "choice" && tuning.algorithm == "grid")
      spec["type"].error("is not choice, which is all that a grid takes", "list its values, or sample at random");
  }
  return tuning;
}

}  // namespace muster::azureml
