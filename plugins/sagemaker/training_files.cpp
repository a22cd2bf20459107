#include "training_files.hpp"

namespace muster::sagemaker {
namespace {

Json read_object(const kit::Host& host, const std::string& path, bool required) {
  const auto text = host.file(path);
  if (!text && required) throw input_error("cannot read ", path, "; SageMaker writes it for every training job");
  Json json = host.parse(path, text.value_or("{}"));
  if (!json.is_object()) throw input_error(path, " is not a JSON object; expected {...}");
  return json;
}

// The SDK encodes each value as JSON, but the API takes any text.
Json parsed_if_json(const kit::Host& host, const Json& value) {
  try {
    return value.kind() == Json::Kind::string ? host.parse("", value.text()) : value;
  } catch (const Error&) {
    return value;
  }
}

Strings texts_of(const Json& list) {
  Strings texts;
  for (const Json& item : list.items()) texts.push_back(item.text());
  return texts;
}

}  // namespace

std::string TrainingFiles::base_folder(const kit::Host& host) {
  return host.has("SAGEMAKER_BASE_DIR") ? Habits{}.locate(host.env("SAGEMAKER_BASE_DIR")) : "/opt/ml";
}

TrainingFiles::TrainingFiles(const kit::Host& host)
    : base(base_folder(host)),
      model_folder(host.has("SM_MODEL_DIR") ? host.env("SM_MODEL_DIR") : base + "/model"),
      data_folder(host.has("SM_OUTPUT_DATA_DIR") ? host.env("SM_OUTPUT_DATA_DIR") : base + "/output/data"),
      resources(read_object(host, base + "/input/config/resourceconfig.json", true)),
      channels(read_object(host, base + "/input/config/inputdataconfig.json", false)),
      hyperparameters(Json::object()),
      reserved(Json::object()),
      hosts(texts_of(resources["hosts"])) {
  std::vector<Json> given = read_object(host, base + "/input/config/hyperparameters.json", false).items();
  std::ranges::sort(given, {}, &Json::key);
  for (const Json& value : given) {
    const bool is_reserved = value.key().starts_with("sagemaker_") || value.key() == "_tuning_objective_metric";
    (is_reserved ? reserved : hyperparameters).push(parsed_if_json(host, value), value.key());
  }
  const Strings training_groups = texts_of(reserved["sagemaker_distribution_instance_groups"]);
  for (const Json& group : resources["instance_groups"].items()) {
    if (std::ranges::count(training_groups, group["instance_group_name"].text()) > 0)
      std::ranges::move(texts_of(group["hosts"]), std::back_inserter(trainers));
  }
  if (trainers.empty()) trainers = hosts;
}

std::string plain_text(const Json& value) {
  return value.is_array() || value.is_object() ? value.dump() : value.text();
}

std::optional<bool> as_boolean(const Json& value) {
  if (value.kind() == Json::Kind::boolean) return value.text() == "true";
  if (value.text() == "True" || value.text() == "False") return value.text() == "True";
  return std::nullopt;
}

Strings to_arguments(const Json& hyperparameters, const std::string& booleans) {
  Strings args;
  for (const Json& value : hyperparameters.items()) {
    const std::string option = (value.key().size() > 1 ? "--" : "-") + value.key();
    const std::optional<bool> is_on = as_boolean(value);
    if (is_on.has_value() && booleans != "value") {
      if (*is_on || booleans == "negated") args.push_back(*is_on ? option : "--no-" + value.key());
    } else if (is_on.has_value()) {
      args.insert(args.end(), {option, *is_on ? "True" : "False"});
    } else if (value.text().starts_with('-')) {
      args.push_back(cat(option, '=', value.text()));  // argparse takes a separate -1e-05 for an option.
    } else {
      args.insert(args.end(), {option, plain_text(value)});
    }
  }
  return args;
}

}  // namespace muster::sagemaker
