// The small language in which schema.cpp says what the SDK accepts.
#pragma once

#include <functional>

#include "muster/plugin.hpp"

namespace muster::azureml::rules {

/// Notes what is wrong with a value that is there.
using Rule = std::function<void(const kit::Field&)>;

struct Key {
  std::string name;
  Rule rule;
  bool is_required = false;
};
using Keys = std::vector<Key>;

Keys operator+(Keys first, const Keys& second);

void anything(const kit::Field& value);
void text(const kit::Field& value);
void integer(const kit::Field& value);
void number(const kit::Field& value);
void boolean(const kit::Field& value);
/// Text, a number or a boolean.
void literal(const kit::Field& value);

/// Text of letters, digits and the `signs`.
Rule name_with(std::string signs);
/// The `choices` are separated by blanks. Letter case and underscores do not matter.
Rule one_of(std::string choices);
Rule list_of(Rule item);
/// A mapping with any keys.
Rule map_of(Rule value);
/// A mapping with no other keys than these.
Rule mapping(Keys keys);
/// One whose other keys the SDK ignores. They get a warning, since a misspelt key has no effect.
Rule open_mapping(Keys keys);
using MappingRule = Rule (*)(Keys);
/// A mapping whose `type` decides on its other keys. Several types may share an entry, separated by blanks.
Rule by_type(std::vector<std::pair<std::string, Keys>> types, MappingRule kind = mapping);
Rule mapping_or(Rule if_mapping, Rule otherwise);
/// Without this, a key must have a value.
Rule or_nothing(Rule rule);

}  // namespace muster::azureml::rules
