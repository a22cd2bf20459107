#pragma once

#include "muster/json.hpp"

namespace muster {

constexpr std::size_t max_json_bytes = std::size_t{1} << 20U;
constexpr std::size_t max_json_depth = 64;

/// Numbers keep their spelling. Throws an input error that says what is wrong and where, without quoting the text.
Json parse_json(std::string_view text, std::size_t limit = max_json_bytes);

/// For text that may well be something else.
Json parse_json_or_null(std::string_view text);

}  // namespace muster
