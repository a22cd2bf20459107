// The loader describes each library in a line such as:
//   libnccl.so.2 => /usr/lib/x86_64-linux-gnu/libnccl.so.2 (0x00007f3a5c000000)
//   libcublasLt.so.12 => not found
#include "diagnose/loader.hpp"

#include "base/library.hpp"
#include "process/capture.hpp"

namespace muster {

std::string Dependencies::find(std::string_view prefix) const {
  const auto found = std::ranges::find_if(all, [&](const std::string& name) { return name.starts_with(prefix); });
  return found == all.end() ? "" : *found;
}

Dependencies dependencies_of(const fs::path& library, Environment env) {
  env["LC_ALL"] = "C";
  Dependencies dependencies;
  for (const std::string& line : split(capture({.argv = {"ldd", library}, .env = env}, 5s).output, "\n")) {
    const std::string name = line.substr(0, line.find(' '));
    if (std::ranges::count(dependencies.all, name) > 0) continue;
    dependencies.all.push_back(name);
    if (line.ends_with("=> not found")) dependencies.missing.push_back(name);
  }
  return dependencies;
}

// As ldd does, this has the loader list a program's libraries instead of running it.
std::optional<fs::path> find_library(const std::string& name, Environment env) {
  env["LD_TRACE_LOADED_OBJECTS"] = "1";
  env["LD_PRELOAD"] = name;
  const std::string start = name + " => ";
  for (const std::string& line : split(capture({.argv = {own_executable()}, .env = env}, 5s).output, "\n")) {
    if (!line.starts_with(start)) continue;
    std::error_code absent;
    fs::path file = fs::canonical(line.substr(start.size(), line.rfind(" (") - start.size()), absent);
    if (!absent) return file;
  }
  return std::nullopt;
}

}  // namespace muster
