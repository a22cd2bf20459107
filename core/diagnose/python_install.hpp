#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"

namespace muster {

/// Whether a program's name is an interpreter's, such as python, python3.13t or pypy3, and unlike python_train.sh.
bool is_python(const std::string& program);

/// A Python's packages, read from their files. None is imported.
class PythonInstall {
 public:
  PythonInstall(std::string version, std::vector<fs::path> folders)
      : version_(std::move(version)), folders_(std::move(folders)) {}

  /// Asks the interpreter where its packages are. Throws an input error if it does not say.
  static PythonInstall of(const std::string& interpreter, const Environment& env);
  /// That of the first interpreter that answers.
  static std::optional<PythonInstall> first_of(const Strings& interpreters, const Environment& env);

  [[nodiscard]] const std::string& version() const { return version_; }  // such as 3.12
  /// The folder that `import name` would find.
  [[nodiscard]] std::optional<fs::path> package(const std::string& name) const;
  /// The version of the first distribution whose name, with _ for -, fits the shell pattern; else "".
  [[nodiscard]] std::string distribution_version(const char* pattern) const;

  /// The text that a package's file gives a constant, such as `__version__`; else "".
  [[nodiscard]] std::string constant(const std::string& package_name, const char* file, std::string_view name) const;

 private:
  std::string version_;
  std::vector<fs::path> folders_;
};

}  // namespace muster
