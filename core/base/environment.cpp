#include "base/environment.hpp"

#include <unistd.h>

namespace muster {

Environment current_environment() {
  Environment env;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const auto equals = text.find('='); equals != std::string_view::npos) {
      env.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return env;
}

const std::string& value_of(const StringMap& map, std::string_view key) {
  static const std::string absent;
  const auto found = map.find(key);
  return found == map.end() ? absent : found->second;
}

StringMap with_prefix(const StringMap& map, std::string_view prefix) {
  StringMap found;
  for (auto entry = map.lower_bound(prefix); entry != map.end() && entry->first.starts_with(prefix); ++entry) {
    found.emplace(entry->first.substr(prefix.size()), entry->second);
  }
  return found;
}

Strings list_of(const StringMap& map, std::string_view key) {
  Strings items;
  for (auto item = map.find(cat(key, "/0")); item != map.end(); item = map.find(cat(key, '/', items.size()))) {
    items.push_back(item->second);
  }
  return items;
}

std::vector<StringMap> records_of(const StringMap& map, std::string_view key) {
  std::vector<StringMap> records;
  while (true) {
    StringMap record = with_prefix(map, cat(key, '/', records.size(), '/'));
    if (record.empty()) return records;
    records.push_back(std::move(record));
  }
}

}  // namespace muster
