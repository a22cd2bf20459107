#include "rules.hpp"

#include <set>

namespace muster::kubernetes {
namespace {

using kit::Field;

constexpr std::size_t longest_label = 63;
constexpr std::string_view lower_case_and_digits = "abcdefghijklmnopqrstuvwxyz0123456789";

// The `signs` may stand anywhere but at its ends.
bool is_made_of(std::string_view text, std::string_view letters, std::string_view signs) {
  const auto is_letter = [&](char one) { return letters.find(one) != std::string_view::npos; };
  if (text.empty() || !is_letter(text.front()) || !is_letter(text.back())) return false;
  return text.find_first_not_of(cat(letters, signs)) == std::string_view::npos;
}

bool is_dns_subdomain(std::string_view name) {
  constexpr std::size_t longest_subdomain = 253;
  const bool has_bad_part = contains(name, "..") || contains(name, ".-") || contains(name, "-.");
  return name.size() <= longest_subdomain && is_made_of(name, lower_case_and_digits, "-.") && !has_bad_part;
}

bool is_label_value(std::string_view text) {
  return text.size() <= longest_label && is_made_of(upper(std::string(text)), upper(cat(lower_case_and_digits)), "-_.");
}

bool is_qualified_name(std::string_view name) {
  const std::size_t slash = name.find('/');
  if (slash == std::string_view::npos) return is_label_value(name);
  return is_dns_subdomain(name.substr(0, slash)) && is_label_value(name.substr(slash + 1));
}

void require_form(const Field& value, bool (*has_form)(std::string_view), const char* cure) {
  if (!text_of(value).empty() && !has_form(text_of(value))) refuse(value, "is " + excerpt(text_of(value)), cure);
}

constexpr const char* form_of_qualified_name =
    "use up to 63 letters, digits and -_. with a letter or digit at each end, perhaps after DOMAIN/";

}  // namespace

void apply_rule(const std::string& name, const Field& value) {
  static const auto by_name = [] {
    std::multimap<std::string, Rule> all;
    for (const Rules& rules : {job_rules(), pod_rules(), container_rules()}) {
      for (const auto& [names, rule] : rules) {
        for (const std::string& one : split(names, " ")) all.emplace(one, rule);
      }
    }
    return all;
  }();
  for (auto [rule, end] = by_name.equal_range(name); rule != end; ++rule) rule->second(value);
}

bool has_default(const std::string& key) {
  static const std::set<std::string> keys = {"HTTPHeader.value",
                                             "PodFailurePolicy.rules",
                                             "PodFailurePolicyOnPodConditionsPattern.status",
                                             "PreferredSchedulingTerm.preference",
                                             "SleepAction.seconds",
                                             "Sysctl.value"};
  return keys.contains(key);
}

bool is_required_too(const std::string& key) {
  static const std::set<std::string> keys = {"ConfigMapEnvSource.name",
                                             "ConfigMapKeySelector.name",
                                             "ConfigMapVolumeSource.name",
                                             "Container.image",
                                             "ExecAction.command",
                                             "Job.metadata",
                                             "Job.spec",
                                             "JobTemplateSpec.spec",
                                             "PodTemplateSpec.spec",
                                             "SecretEnvSource.name",
                                             "SecretKeySelector.name",
                                             "SecretVolumeSource.secretName"};
  return keys.contains(key);
}

std::optional<double> read_quantity(std::string_view text) {
  static const std::map<std::string, double, std::less<>> units = {
      {"", 1},        {"n", 1e-9},    {"u", 1e-6},    {"m", 1e-3},   {"k", 1e3},     {"M", 1e6},
      {"G", 1e9},     {"T", 1e12},    {"P", 1e15},    {"E", 1e18},   {"Ki", 0x1p10}, {"Mi", 0x1p20},
      {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"Pi", 0x1p50}, {"Ei", 0x1p60}};
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  const std::string_view digits = text.substr(0, text.find_last_of("0123456789.") + 1);
  const auto unit = units.find(text.substr(digits.size()));
  const std::optional<double> number = parse_number(digits);
  if (!number || unit == units.end()) return std::nullopt;
  return *number * unit->second;
}

std::vector<Field> items_of(const Field& list) {
  if (!list.json().is_array()) return {};
  return list.items();
}

std::vector<Field> members_of(const Field& mapping) {
  if (!mapping.json().is_object()) return {};
  return mapping.members();
}

bool is_dns_label(std::string_view name) {
  return name.size() <= longest_label && is_made_of(name, lower_case_and_digits, "-");
}

void dns_label(const Field& name) {
  require_form(name, is_dns_label, "use up to 63 lower-case letters, digits and -, with no - at either end");
}

void dns_subdomain(const Field& name) {
  require_form(name, is_dns_subdomain, "use lower-case letters, digits, - and . with a letter or digit at each end");
}

void qualified_name(const Field& name) { require_form(name, is_qualified_name, form_of_qualified_name); }

bool has_qualified_key(const Field& value) {
  if (!is_qualified_name(value.key())) refuse(value, "is not a valid key", form_of_qualified_name);
  return is_qualified_name(value.key());
}

void label_value(const Field& value) {
  if (value.json().kind() == Json::Kind::string)
    require_form(value, is_label_value, "use up to 63 letters, digits and -_. with a letter or digit at each end");
}

void labels(const Field& mapping) {
  for (const Field& label : members_of(mapping)) {
    if (has_qualified_key(label)) label_value(label);
  }
}

void port_name_or_number(const Field& port) {
  if (port.json().kind() == Json::Kind::number) {
    within(1, max_port)(port);
    return;
  }
  const auto is_port_name = [](std::string_view name) {
    constexpr std::size_t longest_name = 15;
    const bool has_letter = name.find_first_not_of("0123456789-") != std::string_view::npos;
    return name.size() <= longest_name && is_dns_label(name) && has_letter && !contains(name, "--");
  };
  require_form(port, is_port_name,
               "a port's name has up to 15 lower-case letters, digits and -, and a number no quotes");
}

void relative_path(const Field& path) {
  const auto stays_inside = [](std::string_view text) {
    return !text.starts_with('/') && std::ranges::count(split(text, "/"), "..") == 0;
  };
  require_form(path, stays_inside, "write a relative path without `..`");
}

Rule within(std::int64_t low, std::int64_t high) {
  return [low, high](const Field& value) {
    const double number = parse_number(text_of(value)).value_or(0);
    if (number >= static_cast<double>(low) && number <= static_cast<double>(high)) return;
    refuse(value, "is " + text_of(value), cat("write a whole number from ", low, " to ", high));
  };
}

Rule one_of(const std::string& choices) {
  return [known = split(choices, " ")](const Field& value) {
    const std::string& word = text_of(value);
    if (!word.empty() && std::ranges::count(known, word) == 0)
      refuse(value, "is " + excerpt(word), kit::suggest(word, known));
  };
}

Rule exactly_one_of(const std::string& keys) {
  return [known = split(keys, " ")](const Field& object) {
    const auto is_given = [&](const std::string& key) { return object.json().has(key); };
    const auto given = std::ranges::count_if(known, is_given);
    if (given != 1) refuse(object, cat("has ", given, " of the keys ", join(known, ", ")), "give exactly one");
  };
}

void require_unique(const std::vector<Field>& items, const char* key) {
  std::set<std::string> seen;
  for (const Field& item : items) {
    const std::string& value = text_of(item[key]);
    if (!value.empty() && !seen.insert(value).second)
      refuse(item[key], cat("is ", excerpt(value), " for the second time"), "make each different");
  }
}

}  // namespace muster::kubernetes
