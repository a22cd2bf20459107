#include "diagnose/python_install.hpp"

#include "process/capture.hpp"

namespace muster {

bool is_python(const std::string& program) {
  const std::string name = fs::path(program).filename();
  for (const std::string_view stem : {"python", "pypy"}) {
    if (!name.starts_with(stem)) continue;
    // One letter after a version marks a build, such as the free-threaded one.
    const std::size_t version_end = name.find_first_not_of("0123456789.", stem.size());
    return version_end == std::string::npos || (version_end > stem.size() && version_end + 1 == name.size());
  }
  return false;
}

PythonInstall PythonInstall::of(const std::string& interpreter, const Environment& env) {
  constexpr std::string_view marker = "muster-python";  // A sitecustomize may print things too.
  const std::string script =
      cat("import sys; print('\\n'.join(['", marker, "', '%d.%d' % sys.version_info[:2]] + sys.path))");
  const Captured done = capture({.argv = {interpreter, "-c", script}, .env = env}, 5s);
  const Strings lines = split(done.output.substr(std::min(done.output.rfind(marker), done.output.size())), "\n");
  if (lines.size() < 2)
    throw input_error(interpreter, " does not answer as a Python does: ", excerpt(trim(done.errors)));
  return {lines[1], {lines.begin() + 2, lines.end()}};
}

std::optional<PythonInstall> PythonInstall::first_of(const Strings& interpreters, const Environment& env) {
  for (const std::string& interpreter : interpreters) {
    try {
      return of(interpreter, env);
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

std::optional<fs::path> PythonInstall::package(const std::string& name) const {
  for (const fs::path& folder : folders_) {
    if (std::error_code absent; fs::exists(folder / name / "__init__.py", absent)) return folder / name;
  }
  return std::nullopt;
}

std::string PythonInstall::distribution_version(const char* pattern) const {
  for (const fs::path& folder : folders_) {
    const auto found = entries_like(folder, cat(pattern, "-[0-9]*-info"));
    if (!found.empty()) return split(found.front().stem().native(), "-").at(1);
  }
  return "";
}

// From a line such as `cuda: Optional[str] = '12.8'`, or an entry such as ('cuda_version', '12.5.1').
std::string PythonInstall::constant(const std::string& package_name, const char* file, std::string_view name) const {
  const auto folder = package(package_name);
  const std::string text = '\n' + (folder ? read_file(*folder / file).value_or("") : "");
  for (const std::string& start :
       {cat('\n', name, " ="), cat('\n', name, ':'), cat("('", name, "',"), cat('\'', name, "':")}) {
    const auto at = text.find(start);
    if (at == std::string::npos) continue;
    const auto open = text.find_first_of("'\"\n", at + start.size());
    if (open == std::string::npos || text[open] == '\n') return "";
    return text.substr(open + 1, text.find_first_of("'\"\n", open + 1) - open - 1);
  }
  return "";
}

}  // namespace muster
