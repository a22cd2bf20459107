#pragma once

#include "muster/json.hpp"
#include "muster/plugin.h"
#include "muster/topology.hpp"

namespace muster::kit {

/// A typed view of muster_host. A variable that is blank counts as unset.
class Host {
 public:
  explicit Host(const muster_host& host) : host_(&host) {}

  /// The variable's value, or "".
  [[nodiscard]] std::string env(const std::string& name) const {
    return text(host_->get_env(host_->self, name.c_str()));
  }
  [[nodiscard]] bool has(const std::string& name) const { return !trim(env(name)).empty(); }

  [[nodiscard]] std::optional<int> integer(const std::string& name, int low, int high) const {
    if (!has(name)) return std::nullopt;
    return integer_in(name, env(name), low, high);
  }

  /// The variables that start with `prefix`, by the rest of their names. Blank values are kept.
  [[nodiscard]] StringMap with_prefix(std::string_view prefix) const {
    StringMap found;
    for (std::uint32_t index = 0;; ++index) {
      const char* name = host_->env_name(host_->self, index);
      if (name == nullptr) return found;
      const std::string_view view = name;
      if (view.starts_with(prefix) && view != prefix) {
        found.emplace(view.substr(prefix.size()), text(host_->get_env(host_->self, name)));
      }
    }
  }

  /// Parses `json`. The error names `source` and never quotes the text, which may hold a secret.
  [[nodiscard]] Json parse(std::string_view source, const std::string& json) const {
    JsonBuilder builder;
    const auto visit = [](void* context, std::int32_t kind, const char* key, const char* value) noexcept {
      static_cast<JsonBuilder*>(context)->add(kind, key, value);
    };
    const char* reason = host_->walk_json(host_->self, json.c_str(), visit, &builder);
    if (reason != nullptr) throw input_error(source, " is not valid JSON: ", reason);
    return builder.take();
  }

  /// The JSON object in a variable, or null if it is unset.
  [[nodiscard]] Json object(const std::string& name) const {
    if (!has(name)) return {};
    Json json = parse(name, env(name));
    if (!json.is_object()) throw input_error(name, " is not a JSON object; expected {...}");
    return json;
  }

  [[nodiscard]] std::optional<std::string> file(const std::string& path) const {
    const char* content = host_->read_file(host_->self, path.c_str());
    if (content == nullptr) return std::nullopt;
    return content;
  }

  /// A value of the request, or "".
  [[nodiscard]] std::string request(const std::string& key) const { return text(host_->get(host_->self, key.c_str())); }

  [[nodiscard]] Strings request_list(std::string_view key) const {
    Strings items;
    while (true) {
      const std::string item_key = cat(key, '/', items.size());
      const char* item = host_->get(host_->self, item_key.c_str());
      if (item == nullptr) return items;
      items.emplace_back(item);
    }
  }

  /// A request cannot be browsed, so its maps are lists of names and values in turn.
  [[nodiscard]] StringMap request_map(std::string_view key) const {
    const Strings flat = request_list(key);
    StringMap map;
    for (std::size_t at = 0; at + 1 < flat.size(); at += 2) map[flat[at]] = flat[at + 1];
    return map;
  }

  void answer(const StringMap& document) const {
    for (const auto& [key, value] : document) host_->set(host_->self, key.c_str(), value.c_str());
  }

 private:
  static std::string text(const char* value) { return value == nullptr ? "" : value; }

  const muster_host* host_;
};

}  // namespace muster::kit
