#include "azureml.hpp"

namespace muster::azureml {
namespace {

constexpr std::string_view name_letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

std::string_view leading_name(std::string_view text) { return text.substr(0, text.find_first_not_of(name_letters)); }

std::optional<std::string> look_up(const StringMap& values, std::string_view name) {
  auto found = values.find(name);
  if (found == values.end()) found = values.find(upper(std::string(name)));
  return found == values.end() ? std::nullopt : std::optional(found->second);
}

struct Placeholder {
  std::size_t length = 0;
  std::optional<std::string> value;
};

// $NAME or ${NAME}. Only the platform's data and parameter variables: any other may be a secret, or meant for a shell.
Placeholder variable(const kit::Host& host, std::string_view text) {
  const bool braced = text.starts_with("${");
  const std::string_view name = leading_name(text.substr(braced ? 2 : 1));
  if (braced && !text.substr(2 + name.size()).starts_with('}')) return {};
  for (const std::string_view prefix :
       {"AZUREML_DATAREFERENCE_", "AZURE_ML_INPUT_", "AZURE_ML_OUTPUT_", "AZUREML_SWEEP_", "AZUREML_PARAMETER_"}) {
    if (name.starts_with(prefix)) {
      return {name.size() + (braced ? 3 : 1), look_up(host.with_prefix(prefix), name.substr(prefix.size()))};
    }
  }
  return {};
}

// ${{inputs.NAME}}, ${{outputs.NAME}} or ${{search_space.NAME}}.
Placeholder expression(const Topology& topology, std::string_view text) {
  constexpr std::size_t longest = 512;
  const auto end = text.substr(0, longest).find("}}");
  if (end == std::string_view::npos) return {};
  const Strings parts = split(text.substr(3, end - 3), ".");
  if (parts.size() != 2) return {};
  std::optional<std::string> value;
  if (parts[0] == "outputs") value = look_up(topology.outputs, parts[1]);
  if (parts[0] == "inputs") value = look_up(topology.inputs, parts[1]);
  if (!value && (parts[0] == "inputs" || parts[0] == "search_space")) value = look_up(topology.parameters, parts[1]);
  return {end + 2, value};
}

// DatasetConsumptionConfig:NAME or DatasetOutputConfig:NAME, from SDK v1.
Placeholder dataset(const kit::Host& host, const Topology& topology, std::string_view text) {
  const auto colon = text.find(':') + 1;
  const std::string name(leading_name(text.substr(colon)));
  auto value = look_up(text.starts_with("DatasetOutput") ? topology.outputs : topology.inputs, name);
  if (!value && host.env(name).starts_with('/')) value = host.env(name);
  return {colon + name.size(), value};
}

std::string resolve(const kit::Host& host, const Topology& topology, std::string_view text) {
  std::string resolved;
  while (!text.empty()) {
    Placeholder found;
    if (text.starts_with("${{")) {
      found = expression(topology, text);
    } else if (text.starts_with('$')) {
      found = variable(host, text);
    } else if (text.starts_with("DatasetConsumptionConfig:") || text.starts_with("DatasetOutputConfig:")) {
      found = dataset(host, topology, text);
    }
    resolved += found.value.value_or(std::string(1, text.front()));
    text.remove_prefix(found.value ? found.length : 1);
  }
  return resolved;
}

// How many arguments from `first` on are one Python list that bash split at its blanks: `[128,` `64]`. Else 1.
std::size_t split_list_length(const Strings& args, std::size_t first) {
  std::string_view head = args[first];
  if (head.starts_with("--") && contains(head, "=")) head.remove_prefix(head.find('=') + 1);
  if (!head.starts_with('[')) return 1;
  std::ptrdiff_t depth = 0;
  for (std::size_t at = first; at < args.size(); ++at) {
    const std::string_view word = at == first ? head : args[at];
    if (word.starts_with("--") || word.find_first_of(" \t\n") != std::string_view::npos) return 1;
    depth += std::ranges::count(word, '[') - std::ranges::count(word, ']');
    if (depth <= 0) return depth == 0 && word.ends_with(']') ? at - first + 1 : 1;
    if (!word.ends_with(',')) return 1;
  }
  return 1;
}

}  // namespace

void decode_arguments(const kit::Host& host, Topology& topology) {
  const Strings args = host.request_list("args");
  if (host.request("options/raw-args") == "true") return;
  for (std::size_t at = 0; at < args.size();) {
    const std::size_t length = split_list_length(args, at);
    std::string word = args[at];
    for (std::size_t part = 1; part < length; ++part) word += " " + args[at + part];
    if (length > 1) topology.notes.push_back(cat("joined ", length, " arguments that bash split into ", excerpt(word)));
    topology.args.push_back(resolve(host, topology, word));
    if (topology.args.back() != word) topology.notes.push_back(cat("resolved the placeholder in ", excerpt(word)));
    at += length;
  }
}

}  // namespace muster::azureml
