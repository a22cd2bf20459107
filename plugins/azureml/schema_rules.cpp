#include "schema_rules.hpp"

#include "bindings.hpp"

namespace muster::azureml::rules {
namespace {

void refuse_value(const kit::Field& value, const std::string& wanted, const std::string& cure) {
  const Json& json = value.json();
  std::string found = excerpt(json.text() + value.tagged_text());
  if (json.is_null()) found = "empty";
  if (json.is_array()) found = "a list";
  if (json.is_object() && value.tagged_text().empty()) found = "a mapping";
  value.error_in_cloud_only(cat("is ", found, ", where ", wanted, " belongs"),
                            json.is_null() ? "give it a value, or remove it" : cure);
}

bool is_mapping(const kit::Field& value) { return value.json().is_object() && value.tagged_text().empty(); }

bool require_mapping(const kit::Field& value) {
  if (!is_mapping(value)) refuse_value(value, "a mapping", "write `key: value` lines");
  return is_mapping(value);
}

bool is_among(const std::string& word, const std::string& choices) {
  const auto plain = [](const std::string& spelling) {
    std::string letters = upper(spelling);
    std::erase(letters, '_');
    return letters;
  };
  return std::ranges::count(split(choices, " "), plain(word), plain) > 0;
}

Strings names_of(const Keys& keys) {
  Strings names;
  for (const Key& key : keys) names.push_back(key.name);
  return names;
}

void check_keys(const kit::Field& value, const Keys& keys) {
  for (const kit::Field& member : value.members()) {
    const auto key = std::ranges::find(keys, member.key(), &Key::name);
    if (key != keys.end()) key->rule(member);
  }
  for (const Key& key : keys) {
    if (key.is_required && !value.json().has(key.name)) value[key.name].error_in_cloud_only("is missing", "add it");
  }
}

}  // namespace

Keys operator+(Keys first, const Keys& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void anything(const kit::Field& /*value*/) {}

void text(const kit::Field& value) {
  if (is_python_text(value.json())) return;
  if (value.json().text().empty() && value.tagged_text().empty()) {
    refuse_value(value, "text", "write a single value");
  } else {
    value.quoted_text();
  }
}

void integer(const kit::Field& value) {
  const Json& json = value.json();
  const bool is_valid =
      is_python_text(json) ? parse_integer(json.text()).has_value() : json.kind() == Json::Kind::number;
  const bool is_time = value.key().ends_with("timeout");
  if (!is_valid) refuse_value(value, "a whole number", is_time ? "write it in seconds" : "write one");
}

void number(const kit::Field& value) {
  if (!parse_number(value.json().text())) refuse_value(value, "a number", "write one");
}

void boolean(const kit::Field& value) {
  if (!is_among(value.json().text(), "true false yes no on off t f y n 1 0"))
    refuse_value(value, "true or false", "write one of them");
}

void literal(const kit::Field& value) {
  if (!value.tagged_text().empty()) {
    value.quoted_text();
  } else if (!value || value.json().is_array() || value.json().is_object()) {
    refuse_value(value, "a single value", "put it in quotes");
  }
}

Rule name_with(std::string signs) {
  return [signs = std::move(signs)](const kit::Field& value) {
    text(value);
    const std::string name = upper(value.json().text());
    if (name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789" + signs) != std::string::npos)
      value.error_in_cloud_only("is not a valid name", "use letters, digits and " + signs);
  };
}

Rule one_of(std::string choices) {
  return [choices = std::move(choices)](const kit::Field& value) {
    const std::string& word = value.json().text();
    if (is_among(word, choices)) return;
    value.error_in_cloud_only(word.empty() ? "is missing" : "is " + excerpt(word),
                              kit::suggest(word, split(choices, " ")));
  };
}

Rule list_of(Rule item) {
  return [item = std::move(item)](const kit::Field& value) {
    if (value.json().is_array()) {
      std::ranges::for_each(value.items(), item);
    } else {
      refuse_value(value, "a list", "write it as [first, second]");
    }
  };
}

Rule map_of(Rule value) {
  return [rule = std::move(value)](const kit::Field& map) {
    if (require_mapping(map)) std::ranges::for_each(map.members(), rule);
  };
}

Rule open_mapping(Keys keys) {
  return [keys = std::move(keys)](const kit::Field& value) {
    if (!require_mapping(value)) return;
    const Strings names = names_of(keys);
    for (const kit::Field& member : value.members()) {
      if (std::ranges::count(names, member.key()) == 0)
        member.warn("is not a key of this platform, and is ignored", kit::suggest(member.key(), names));
    }
    check_keys(value, keys);
  };
}

Rule mapping(Keys keys) {
  return [keys = std::move(keys)](const kit::Field& value) {
    if (!require_mapping(value)) return;
    value.allow(join(names_of(keys), " "));
    check_keys(value, keys);
  };
}

Rule by_type(std::vector<std::pair<std::string, Keys>> types, MappingRule kind) {
  return [types = std::move(types), kind](const kit::Field& value) {
    if (!require_mapping(value)) return;
    Strings all;
    for (const auto& [names, keys] : types) {
      if (is_among(value["type"].json().text(), names)) {
        kind(keys + Keys{{"type", anything}})(value);
        return;
      }
      all.push_back(names);
    }
    one_of(join(all, " "))(value["type"]);
  };
}

Rule mapping_or(Rule if_mapping, Rule otherwise) {
  return [if_mapping = std::move(if_mapping), otherwise = std::move(otherwise)](const kit::Field& value) {
    const Rule& rule = is_mapping(value) ? if_mapping : otherwise;
    rule(value);
  };
}

Rule or_nothing(Rule rule) {
  return [rule = std::move(rule)](const kit::Field& value) {
    if (value) rule(value);
  };
}

}  // namespace muster::azureml::rules
