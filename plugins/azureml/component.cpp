// A component declares its inputs and outputs, and the step of a pipeline that uses it gives them their values.
//
//   name: train
//   type: command
//   inputs:
//     data: {type: uri_folder}
//     epochs: {type: integer, default: 3}
//     seed: {type: integer, optional: true}
//   outputs:
//     model: {type: uri_folder}
//   command: python train.py ${{inputs.data}} ${{inputs.epochs}} ${{outputs.model}} $[[--seed ${{inputs.seed}}]]
#include "job_file.hpp"

namespace muster::azureml {
namespace {

using kit::Field;

bool is_parameter(const Field& declaration) {
  const std::string type = upper(declaration["type"].json().text());
  return type == "STRING" || type == "INTEGER" || type == "NUMBER" || type == "BOOLEAN";
}

bool is_optional(const Field& declaration) { return upper(declaration["optional"].json().text()) == "TRUE"; }

// These are warnings, since the SDK leaves it to the service to refuse such a value.
void check_parameter(const Field& declaration, const Field& given, const std::string& value) {
  if (!given || contains(value, "$")) return;
  const std::string type = upper(declaration["type"].json().text());
  Strings choices;
  for (const Json& choice : declaration["enum"].json().items()) choices.push_back(choice.text());
  if (!choices.empty() && std::ranges::count(choices, value) == 0)
    given.warn(cat("is ", excerpt(value), ", which the component does not list"), kit::suggest(value, choices));
  if (type != "INTEGER" && type != "NUMBER") return;
  const auto number = parse_number(value);
  if (!number || (type == "INTEGER" && *number != std::floor(*number))) {
    const std::string wanted = type == "INTEGER" ? "a whole number" : "a number";
    given.warn(cat("is ", excerpt(value), ", but the component takes ", wanted), "write " + wanted);
    return;
  }
  const std::string& lowest = declaration["min"].json().text();
  const std::string& highest = declaration["max"].json().text();
  if (*number < parse_number(lowest).value_or(*number))
    given.warn(cat("is ", value, ", below the component's minimum"), "write at least " + lowest);
  if (*number > parse_number(highest).value_or(*number))
    given.warn(cat("is ", value, ", above the component's maximum"), "write at most " + highest);
}

}  // namespace

bool is_component(const Field& file) {
  const std::string& schema = file["$schema"].json().text();
  if (contains(schema, "Component")) return true;
  if (contains(schema, "Job") || file["compute"] || file["experiment_name"] || file["trial"]) return false;
  if (file["version"] || file["is_deterministic"]) return true;
  // A job's inputs have values, and a component's have only types.
  const auto is_declaration = [](const Json& input) {
    return input.has("type") && !input.has("path") && !input.has("value");
  };
  const std::vector<Json>& inputs = file["inputs"].json().items();
  return file["name"] && !inputs.empty() && std::ranges::all_of(inputs, is_declaration);
}

Bindings bind_alone(const Field& component, const Origin& origin) {
  Bindings bindings;
  for (const Field& input : component["inputs"].members()) {
    check_name(input);
    Binding binding = read_literal(input["default"]);
    if (!binding.value && !is_optional(input)) {
      if (!is_parameter(input)) {
        binding = {.value = cat(origin.rehearsal.storage, '/', input.key()), .is_path = true};
        origin.whole.notes.push_back(cat("the input ", input.key(), " is expected at ", *binding.value));
      } else {
        binding = value_to_come(input.key());
        if (origin.is_rehearsed())
          input.error("has no default", "give it one, or rehearse a pipeline that uses this component");
      }
    }
    bindings["inputs." + input.key()] = binding;
  }
  for (const Field& output : component["outputs"].members()) {
    check_name(output);
    bindings["outputs." + output.key()] = read_output(output, origin, origin.rehearsal.storage);
  }
  return bindings;
}

Bindings bind_inputs(const Field& component, const Field& step, const Bindings& given) {
  Bindings bindings;
  Strings declared;
  for (const Field& input : component["inputs"].members()) {
    check_name(input);
    declared.push_back(input.key());
    const std::string name = "inputs." + input.key();
    const auto found = given.find(name);
    Binding binding = found != given.end() && found->second.value ? found->second : read_literal(input["default"]);
    if (!binding.value && !is_optional(input)) {
      step["inputs"][input.key()].error("has no value, but the component needs one", "give it one");
      binding = value_to_come(input.key());
    }
    const Json::Kind kind = step["inputs"][input.key()].json().kind();
    if (input["type"] && !is_parameter(input) && (kind == Json::Kind::number || kind == Json::Kind::boolean))
      step["inputs"][input.key()].error_in_cloud_only("is a single value, but the component takes data",
                                                      "give a path, or another step's output");
    if (binding.value && !binding.is_path) check_parameter(input, step["inputs"][input.key()], *binding.value);
    bindings[name] = binding;
  }
  for (const Field& input : step["inputs"].members()) {
    if (!bindings.contains("inputs." + input.key()))
      input.warn("is not an input of the component, and is ignored", kit::suggest(input.key(), declared));
  }
  for (const Field& parameter : step["search_space"].members()) {
    if (!bindings.contains("inputs." + parameter.key()))
      parameter.error("is not an input of the component", kit::suggest(parameter.key(), declared));
  }
  return bindings;
}

}  // namespace muster::azureml
