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
  if (value.kind() != Json::Kind::string) return value;
  try {
    return host.parse("", value.text());
  } catch (const Error&) {
    return value;
  }
}

Strings texts_of(const Json& list) {
  Strings texts;
  for (const Json& item : list.items()) texts.push_back(item.text());
  return texts;
}

std::string variable_or(const kit::Host& host, const std::string& name, const std::string& fallback) {
  return host.has(name) ? host.env(name) : fallback;
}

void append_boolean(Strings& args, const std::string& name, const std::string& option, bool is_on, BooleanStyle style) {
  if (style == BooleanStyle::value) {
    args.push_back(option);
    args.emplace_back(is_on ? "True" : "False");
  } else if (is_on) {
    args.push_back(option);
  } else if (style == BooleanStyle::negated) {
    args.push_back("--no-" + name);
  }
}

}  // namespace

std::string TrainingFiles::base_folder(const kit::Host& host) {
  const std::string folder = variable_or(host, "SAGEMAKER_BASE_DIR", "/opt/ml");
  return Habits{}.locate(folder);  // With no mounts, this only drops trailing slashes.
}

TrainingFiles::TrainingFiles(const kit::Host& host)
    : base(base_folder(host)),
      model_folder(variable_or(host, "SM_MODEL_DIR", base + "/model")),
      data_folder(variable_or(host, "SM_OUTPUT_DATA_DIR", base + "/output/data")),
      resources(read_object(host, base + "/input/config/resourceconfig.json", true)),
      channels(read_object(host, base + "/input/config/inputdataconfig.json", false)),
      hyperparameters(Json::object()),
      reserved(Json::object()),
      hosts(texts_of(resources["hosts"])) {
  std::vector<Json> given = read_object(host, base + "/input/config/hyperparameters.json", false).items();
  std::ranges::sort(given, {}, &Json::key);
  for (const Json& value : given) {
    const bool is_reserved = value.key().starts_with("sagemaker_") || value.key() == "_tuning_objective_metric";
    const Json parsed = parsed_if_json(host, value);
    if (is_reserved) {
      reserved.push(parsed, value.key());
    } else {
      hyperparameters.push(parsed, value.key());
    }
  }
  const Strings training_groups = texts_of(reserved["sagemaker_distribution_instance_groups"]);
  for (const Json& group : resources["instance_groups"].items()) {
    if (std::ranges::count(training_groups, group["instance_group_name"].text()) == 0) continue;
    const Strings group_hosts = texts_of(group["hosts"]);
    trainers.insert(trainers.end(), group_hosts.begin(), group_hosts.end());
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

Strings to_arguments(const Json& hyperparameters, BooleanStyle style) {
  Strings args;
  for (const Json& value : hyperparameters.items()) {
    const std::string option = option_for(value.key());
    const std::optional<bool> is_on = as_boolean(value);
    if (is_on.has_value()) {
      append_boolean(args, value.key(), option, *is_on, style);
    } else if (value.text().starts_with('-')) {
      args.push_back(cat(option, '=', value.text()));  // argparse would take a separate -1e-05 for an option.
    } else {
      args.push_back(option);
      args.push_back(plain_text(value));
    }
  }
  return args;
}

}  // namespace muster::sagemaker
