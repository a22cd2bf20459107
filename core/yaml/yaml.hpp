#pragma once

#include <map>

#include "base/files.hpp"
#include "muster/json.hpp"

namespace muster {

constexpr std::size_t max_yaml_bytes = std::size_t{512} << 10U;  // of the file, and with its aliases expanded

/// A YAML or JSON document with its aliases and merges resolved. Numbers keep their spelling.
struct Yaml {
  Json value;
  Json value_in_1_1;                              // as that version of YAML reads it; see scalars.hpp
  std::map<std::string, int, std::less<>> lines;  // by place, such as pools[0].count

  /// The line of `place`, or of the nearest thing that holds it.
  [[nodiscard]] int line_of(std::string_view place) const;
};

/// Takes UTF-8 or UTF-16, and leaves out empty documents. Throws an input error that begins with `name` and the line.
std::vector<Yaml> parse_yaml_documents(const std::string& name, std::string_view bytes);
/// Throws such an error if there are several.
Yaml only_document(const std::string& name, std::vector<Yaml> documents);
/// The file `-` is standard input.
std::string read_yaml_text(const fs::path& file);

Yaml parse_yaml(const std::string& name, std::string_view bytes);
Yaml read_yaml(const fs::path& file);

}  // namespace muster
