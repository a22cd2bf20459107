// What the dynamic loader would find. None of the libraries' code is run.
#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"

namespace muster {

/// The libraries that another needs, directly or not, by names such as libmpi.so.40.
struct Dependencies {
  Strings all;
  Strings missing;

  /// The first whose name begins with `prefix`, or "".
  [[nodiscard]] std::string find(std::string_view prefix) const;
};

Dependencies dependencies_of(const fs::path& library, Environment env);

/// The file that dlopen would load for that name, with its links followed.
std::optional<fs::path> find_library(const std::string& name, Environment env);

}  // namespace muster
