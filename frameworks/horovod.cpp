#include "base/parse_json.hpp"
#include "diagnose/checkup.hpp"

namespace muster {
namespace {

using Level = Finding::Level;

constexpr const char* rebuild = "`pip install --no-cache-dir --force-reinstall --no-deps horovod`";

struct Extension {
  std::string record;  // its key in metadata.json
  std::string module;
  std::string installed;  // the framework's version
};

// Horovod itself only warns, unless its library fails to load. Across minor releases the C++ symbols differ, so it
// does.
void compare_versions(const Extension& extension, const std::string& built_for, Checkup& checkup) {
  auto before = version_numbers(built_for);
  auto now = version_numbers(extension.installed);
  // What follows a + counts, but a .post is only a repackaging.
  const auto flavour = [](const std::string& version) {
    return version.substr(std::min(version.find('+'), version.size()));
  };
  if (built_for.empty() || (before == now && flavour(built_for) == flavour(extension.installed))) return;
  before.resize(2);
  now.resize(2);
  checkup.findings.push_back(
      {before == now ? Level::warning : Level::error, "horovod",
       cat("Horovod was built for ", extension.module, ' ', built_for, ", but ", extension.installed, " is installed"),
       cat("install ", extension.module, "==", built_for, ", or rebuild Horovod: ", rebuild)});
}

}  // namespace

void check_horovod(const Patient& patient, Checkup& checkup) {
  const PythonInstall& python = *patient.python;
  const auto folder = python.package("horovod");
  if (!folder) return;
  const Json record = parse_json_or_null(read_file(*folder / "metadata.json").value_or(""));
  const std::string tag = "cpython-" + join(split(python.version(), "."), "");
  Strings frameworks;
  bool usable = false;
  for (const Extension& extension : {Extension{"pytorch", "torch", python.torch_version()},
                                     Extension{"tensorflow", "tensorflow", python.tensorflow_version()}}) {
    if (extension.installed.empty()) continue;
    frameworks.push_back(extension.module);
    compare_versions(extension, record[extension.record].text(), checkup);
    usable = usable || !entries_like(*folder / extension.module, cat("mpi_lib*.", tag, "[-m]*.so")).empty();
  }
  if (usable || frameworks.empty()) return;
  checkup.findings.push_back(
      {patient.needs_horovod ? Level::fatal : Level::error, "horovod",
       cat("Horovod has no extension for ", join(frameworks, " or "), " on Python ", python.version()),
       cat("rebuild it with HOROVOD_WITH_PYTORCH=1 or HOROVOD_WITH_TENSORFLOW=1 set: ", rebuild)});
}

}  // namespace muster
