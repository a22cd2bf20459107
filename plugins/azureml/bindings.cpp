#include "bindings.hpp"

namespace muster::azureml {
namespace {

// Where something in the cloud is expected within the storage folder:
//
//   azureml://datastores/blobs/paths/images  ->  blobs/images
//   https://account.invalid/images?token     ->  account.invalid/images
//   azureml:images:1, azureml:images@latest  ->  images
std::string path_in_storage(const std::string& uri) {
  constexpr std::string_view datastores = "/datastores/";
  if (const auto at = uri.find(datastores); at != std::string::npos) {
    std::string path = uri.substr(at + datastores.size());
    const auto paths = path.find("/paths/");
    if (paths != std::string::npos) path.erase(paths, std::string_view("/paths").size());
    return path;
  }
  constexpr std::string_view scheme_end = "://";
  if (const auto at = uri.find(scheme_end); at != std::string::npos) {
    const std::string after_scheme = uri.substr(at + scheme_end.size());
    return after_scheme.substr(0, after_scheme.find('?'));
  }
  const Strings parts = split(uri, ":@");
  const bool has_asset_name = parts.size() > 1;
  return has_asset_name ? parts[1] : "data";
}

void replace_all(std::string& text, std::string_view part, std::string_view replacement) {
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + replacement.size()))
    text.replace(at, part.size(), replacement);
}

}  // namespace

bool is_in_cloud(std::string_view uri) {
  if (uri.starts_with("file:") || uri.starts_with('/')) return false;
  return contains(uri, "://") || uri.starts_with("azureml:");
}

std::string Origin::local_path(const std::string& uri) const {
  if (is_in_cloud(uri)) return cat(rehearsal.storage, '/', path_in_storage(uri));
  std::string_view path = uri;
  if (path.starts_with("file:")) path.remove_prefix(std::string_view("file:").size());
  if (uri.starts_with("file://")) path.remove_prefix(std::string_view("//").size());
  if (path.starts_with('/')) return std::string(path);
  return cat(folder, '/', path);
}

std::string Origin::existing_path(const kit::Field& uri) const {
  const std::string written = uri.text();
  std::string path = local_path(written);
  if (!is_in_cloud(written) && !contains(written, "${{")) whole.local_paths[uri.place()] = path;
  return path;
}

// The name becomes part of an environment variable's.
void check_name(const kit::Field& input_or_output) {
  const std::string name = upper(input_or_output.key());
  const bool has_valid_letters = name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string::npos;
  const bool starts_with_digit = name.find_first_of("0123456789") == 0;
  if (!has_valid_letters || starts_with_digit)
    input_or_output.error("is not a valid name", "use letters, digits and _, and no digit first");
}

Binding value_to_come(const std::string& name) { return {.value = "$" + name}; }

Binding read_literal(const kit::Field& value) {
  if (!value) return {};
  return {.value = python_text(value)};
}

Binding read_input(const kit::Field& input, const Origin& origin) {
  if (!input.json().is_object()) return read_literal(input);
  // A mapping with none of these keys was meant as a value. Asking for its text reports that it cannot be one.
  if (!input["type"] && !input["path"] && !input["value"] && !input["default"]) return {.value = input.text()};
  if (input["value"]) return read_literal(input["value"]);
  if (!input["path"]) return read_literal(input["default"]);
  const std::string path = origin.existing_path(input["path"]);
  if (is_in_cloud(input["path"].json().text()))
    origin.whole.notes.push_back(cat("the input ", input.key(), " is expected at ", path));
  return {.value = path, .is_path = true};
}

Binding read_output(const kit::Field& output, const Origin& origin, const std::string& folder) {
  Binding binding{.value = cat(folder, '/', output.key()), .is_path = true};
  binding.is_file = output["type"].json().text() == "uri_file";
  std::string uri = output["path"].text();
  if (uri.empty()) return binding;
  replace_all(uri, "${{name}}", "emulated" + origin.rehearsal.trial);
  replace_all(uri, "${{default_datastore}}", "workspaceblobstore");
  replace_all(uri, "${{output_name}}", output.key());
  binding.value = origin.local_path(uri);
  return binding;
}

Bindings read_trial_values(const kit::Field& search_space, const kit::Rehearsal& rehearsal) {
  Bindings bindings;
  for (const Json& parameter : search_space.json().items()) {
    const auto chosen = rehearsal.parameters.find(parameter.key());
    Binding binding = value_to_come(parameter.key());
    if (chosen != rehearsal.parameters.end()) binding.value = chosen->second;
    bindings["search_space." + parameter.key()] = binding;
  }
  return bindings;
}

}  // namespace muster::azureml
