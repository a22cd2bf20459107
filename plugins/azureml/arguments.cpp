// Undoes what Azure ML does to a program's arguments.
//
// The service pastes values into the command without quotes and hands the line to bash, which splits a Python list at
// its blanks. Placeholders for data can also reach the program unresolved. So the pieces of each list are joined again,
// and then each placeholder whose value is known is replaced. With AZURE_ML_INPUT_data=/mnt/data:
//
//   as received:  --layers  [128,  64]    --data  ${{inputs.data}}/train  --home  $HOME
//   decoded:      --layers  "[128, 64]"   --data  /mnt/data/train         --home  $HOME
//
// Whatever is not certain to be the platform's doing stays as it is, like $HOME here.
#include "azureml.hpp"

namespace muster::azureml {
namespace {

constexpr std::string_view name_letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

std::string_view leading_name(std::string_view text) { return text.substr(0, text.find_first_not_of(name_letters)); }

// The platform may have put the name into upper case.
std::optional<std::string> look_up(const StringMap& values, std::string_view name) {
  auto found = values.find(name);
  if (found == values.end()) found = values.find(upper(std::string(name)));
  if (found == values.end()) return std::nullopt;
  return found->second;
}

// What a text begins with. Without a value it is no placeholder that we know, and must be left alone.
struct Placeholder {
  std::size_t length = 0;
  std::optional<std::string> value;
};

// Reads $NAME or ${NAME}. Only the platform's data and parameter variables are resolved, because any other may hold a
// secret or be meant for a shell.
Placeholder read_variable(const kit::Host& host, std::string_view text) {
  const bool braced = text.starts_with("${");
  const std::string_view opening = braced ? "${" : "$";
  const std::string_view closing = braced ? "}" : "";
  const std::string_view name = leading_name(text.substr(opening.size()));
  if (!text.substr(opening.size() + name.size()).starts_with(closing)) return {};
  const std::size_t length = opening.size() + name.size() + closing.size();
  for (const std::string_view prefix :
       {"AZUREML_DATAREFERENCE_", "AZURE_ML_INPUT_", "AZURE_ML_OUTPUT_", "AZUREML_SWEEP_", "AZUREML_PARAMETER_"}) {
    if (name.starts_with(prefix)) return {length, look_up(host.with_prefix(prefix), name.substr(prefix.size()))};
  }
  return {};
}

// Reads ${{inputs.NAME}}, ${{outputs.NAME}} or ${{search_space.NAME}}.
Placeholder read_expression(const Topology& topology, std::string_view text) {
  constexpr std::string_view opening = "${{";
  constexpr std::string_view closing = "}}";
  constexpr std::size_t longest_expression = 512;
  const auto end = text.substr(0, longest_expression).find(closing);
  if (end == std::string_view::npos) return {};
  const Strings parts = split(text.substr(opening.size(), end - opening.size()), ".");
  if (parts.size() != 2) return {};
  const std::string& section = parts[0];
  const std::string& name = parts[1];

  Placeholder placeholder{.length = end + closing.size()};
  if (section == "outputs") {
    placeholder.value = look_up(topology.outputs, name);
  } else if (section == "search_space") {
    placeholder.value = look_up(topology.parameters, name);
  } else if (section == "inputs") {
    // An input that is a literal and not a path arrives as a parameter.
    placeholder.value = look_up(topology.inputs, name);
    if (!placeholder.value) placeholder.value = look_up(topology.parameters, name);
  }
  return placeholder;
}

// Reads DatasetConsumptionConfig:NAME or DatasetOutputConfig:NAME, which version 1 of the SDK writes.
Placeholder read_dataset(const kit::Host& host, const Topology& topology, std::string_view text) {
  const auto name_start = text.find(':') + 1;
  const std::string name(leading_name(text.substr(name_start)));
  const StringMap& paths = text.starts_with("DatasetOutput") ? topology.outputs : topology.inputs;
  auto value = look_up(paths, name);
  // That SDK also puts the path into a variable of the data set's own name. Only a path is taken from there, so that
  // no secret can be.
  if (!value && host.env(name).starts_with('/')) value = host.env(name);
  return {name_start + name.size(), value};
}

Placeholder read_placeholder(const kit::Host& host, const Topology& topology, std::string_view text) {
  if (text.starts_with("${{")) return read_expression(topology, text);
  if (text.starts_with('$')) return read_variable(host, text);
  if (text.starts_with("DatasetConsumptionConfig:") || text.starts_with("DatasetOutputConfig:"))
    return read_dataset(host, topology, text);
  return {};
}

std::string resolve_placeholders(const kit::Host& host, const Topology& topology, std::string_view text) {
  std::string resolved;
  while (!text.empty()) {
    const Placeholder found = read_placeholder(host, topology, text);
    if (found.value) {
      resolved += *found.value;
      text.remove_prefix(found.length);
    } else {
      resolved += text.front();
      text.remove_prefix(1);
    }
  }
  return resolved;
}

// How many arguments from `first` on are the pieces of one Python list, or 1 if they are not. Python writes a blank
// only after a comma, so every piece but the last ends with one, and the brackets balance at the end of the last.
// That is true of `--layers=[[1,` `2],` `[3]]`, and not of the shell test `[` `-f` `x` `]`.
std::size_t count_list_pieces(const Strings& args, std::size_t first) {
  std::string_view head = args[first];
  if (head.starts_with("--") && contains(head, "=")) head.remove_prefix(head.find('=') + 1);
  if (!head.starts_with('[')) return 1;
  std::ptrdiff_t depth = 0;
  for (std::size_t at = first; at < args.size(); ++at) {
    const std::string_view piece = at == first ? head : args[at];
    const bool was_quoted = piece.find_first_of(" \t\n") != std::string_view::npos;
    if (piece.starts_with("--") || was_quoted) return 1;
    depth += std::ranges::count(piece, '[') - std::ranges::count(piece, ']');
    if (depth == 0 && piece.ends_with(']')) return at - first + 1;
    if (depth <= 0 || !piece.ends_with(',')) return 1;
  }
  return 1;
}

}  // namespace

void decode_arguments(const kit::Host& host, Topology& topology) {
  const Strings args = host.request_list("args");
  if (host.request("options/raw-args") == "true") return;
  std::size_t at = 0;
  while (at < args.size()) {
    const std::size_t pieces = count_list_pieces(args, at);
    std::string word = args[at];
    for (std::size_t piece = 1; piece < pieces; ++piece) word += " " + args[at + piece];
    if (pieces > 1) topology.notes.push_back(cat("joined ", pieces, " arguments that bash split into ", excerpt(word)));

    const std::string resolved = resolve_placeholders(host, topology, word);
    if (resolved != word) topology.notes.push_back(cat("resolved the placeholder in ", excerpt(word)));
    topology.args.push_back(resolved);
    at += pieces;
  }
}

}  // namespace muster::azureml
