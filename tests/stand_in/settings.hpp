// What a test can choose, and how the stand-in reports a broken rule. README.md lists the settings.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <optional>

#include "muster/text.hpp"

namespace stand_in {

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no thread sets one meanwhile
  return value == nullptr ? "" : value;
}

inline std::optional<std::int64_t> setting(const char* name) { return muster::parse_integer(variable(name)); }

inline bool is_switched_on(const char* name) { return setting(name) == 1; }

/// Ends the process, so that no error handling of the backend can hide the mistake.
[[noreturn]] void broken_rule(const auto&... parts) {
  constexpr int status = 70;
  std::fputs(muster::cat("stand-in: ", parts..., '\n').c_str(), stderr);
  ::_exit(status);
}

}  // namespace stand_in
