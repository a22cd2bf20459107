// Horovod runs in the MPI world. Its extensions are compiled for one release of PyTorch or TensorFlow, which its
// metadata.json records, such as {"pytorch": "1.13.1+cu116"}. An upgrade of either breaks it.
#include "base/parse_json.hpp"
#include "frameworks/packages.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

using Level = Finding::Level;

constexpr const char* horovod_name = "horovod";
constexpr const char* rebuild = "`pip install --no-cache-dir --force-reinstall --no-deps horovod`";

struct Extension {
  std::string record;  // its key in metadata.json
  std::string module;
  std::string installed;  // the framework's version
};

// Horovod itself only warns of another version. But across minor releases the C++ symbols differ, and then its library
// fails to load.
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

void check_extensions(const CheckupInput& input, Checkup& checkup) {
  const PythonInstall& python = *input.python;
  const auto folder = python.package("horovod");
  if (!folder) return;
  const Json record = parse_json_or_null(read_file(*folder / "metadata.json").value_or(""));
  const std::string tag = "cpython-" + join(split(python.version(), "."), "");
  Strings installed;
  bool usable = false;
  for (const Extension& extension : {Extension{"pytorch", "torch", torch_version(python)},
                                     Extension{"tensorflow", "tensorflow", tensorflow_version(python)}}) {
    if (extension.installed.empty()) continue;
    installed.push_back(extension.module);
    compare_versions(extension, record[extension.record].text(), checkup);
    usable = usable || !entries_like(*folder / extension.module, cat("mpi_lib*.", tag, "[-m]*.so")).empty();
  }
  if (usable || installed.empty()) return;
  checkup.findings.push_back(
      {input.certain_framework == horovod_name ? Level::fatal : Level::error, "horovod",
       cat("Horovod has no extension for ", join(installed, " or "), " on Python ", python.version()),
       cat("rebuild it with HOROVOD_WITH_PYTORCH=1 or HOROVOD_WITH_TENSORFLOW=1 set: ", rebuild)});
}

void check_horovod(const CheckupInput& input, Checkup& checkup) {
  checkup.versions[horovod_name] = input.python->distribution_version("horovod");
  check_extensions(input, checkup);
  if (input.is_thorough || input.certain_framework == horovod_name) check_mpi_libraries(input, checkup);
}

}  // namespace

Framework horovod_framework() {
  const KnownError other_version = {
      .signs = {"HorovodVersionMismatchError", "This can result in unexpected behavior including runtime errors"},
      .cause = "Horovod was built for another version of the framework than the one in the image",
      .cure =
          "install the first version that the message names, or rebuild with "
          "`pip install --no-cache-dir --force-reinstall --no-deps horovod`; `muster doctor` shows both",
      .permanent = true};
  return {.name = horovod_name,
          .plan = mpi_plan,
          .uses_mpi = true,
          .errors = {.known = {other_version}, .lost_peer = {"Horovod has been shut down"}},
          .waits = {.frames = {"horovod/torch/mpi_ops.py", "horovod/common/basics.py:init"}},
          .checks = {check_horovod}};
}

}  // namespace muster::frameworks
