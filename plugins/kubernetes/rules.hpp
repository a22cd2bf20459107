// What the API server demands beyond its published schema. A rule has the name of a type, as in "Container", or of a
// type's key, as in "Container.name". tests/clients/test_kubernetes_check.py holds them against a real server.
#pragma once

#include <functional>

#include "muster/kit/field.hpp"

namespace muster::kubernetes {

/// A key's rule gets only a value of the right type. A type's rule must put up with any members.
using Rule = std::function<void(const kit::Field&)>;
/// The names that share a rule are separated by blanks.
using Rules = std::vector<std::pair<std::string, Rule>>;

Rules job_rules();
Rules pod_rules();
Rules container_rules();

/// Does nothing if there is none of that name.
void apply_rule(const std::string& name, const kit::Field& value);
/// For the keys at which the schema's `required` is too strict, or too lax.
bool has_default(const std::string& key);
bool is_required_too(const std::string& key);

/// Such as 500m or 16Gi.
std::optional<double> read_quantity(std::string_view text);

// The rules are made of these. Empty text passes them all.

inline void refuse(const kit::Field& value, const std::string& what, const std::string& cure) {
  value.error_in_cloud_only(what, cure);
}
inline const std::string& text_of(const kit::Field& value) { return value.json().text(); }
/// Those of a list. Anything else has been noted by the schema, and has none.
std::vector<kit::Field> items_of(const kit::Field& list);
/// Likewise, of a mapping.
std::vector<kit::Field> members_of(const kit::Field& mapping);

bool is_dns_label(std::string_view name);
void dns_label(const kit::Field& name);
void dns_subdomain(const kit::Field& name);
void qualified_name(const kit::Field& name);
/// The same, for the key under which a value stands.
bool has_qualified_key(const kit::Field& value);
void label_value(const kit::Field& value);
void labels(const kit::Field& mapping);
void port_name_or_number(const kit::Field& port);
void relative_path(const kit::Field& path);
Rule within(std::int64_t low, std::int64_t high = std::numeric_limits<std::int32_t>::max());
/// The `choices` and the `keys` are separated by blanks.
Rule one_of(const std::string& choices);
Rule exactly_one_of(const std::string& keys);
/// Notes each of the `items` that has the same value under `key` as an earlier one.
void require_unique(const std::vector<kit::Field>& items, const char* key);

}  // namespace muster::kubernetes
