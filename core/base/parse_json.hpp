#pragma once

#include "muster/json.hpp"

namespace muster {

constexpr std::size_t max_json_bytes = std::size_t{1} << 20U;
constexpr std::size_t max_json_depth = 64;

/// Numbers keep their spelling. Throws an input error that says what is wrong and where, without quoting the text.
Json parse_json(std::string_view text, std::size_t limit = max_json_bytes);

/// Likewise for a file, which must be UTF-8. `offsets` gets the position of each value in the order of the text, where
/// a member's is that of its key. After an error it holds those that were read.
Json parse_json(std::string_view text, std::vector<std::size_t>& offsets);

/// For text that may well be something else.
Json parse_json_or_null(std::string_view text);

}  // namespace muster
