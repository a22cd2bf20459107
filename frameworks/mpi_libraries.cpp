// Whether the loader finds MPI, NCCL and CUDA for the Python packages that need them.
#include "diagnose/loader.hpp"
#include "frameworks/packages.hpp"

namespace muster::frameworks {
namespace {

using Level = Finding::Level;

// Such as libmpi.so.40, or "".
std::string mpi_among(const Dependencies& needs) {
  const std::string mpi = needs.find("libmpi.so");
  return mpi.empty() ? needs.find("libmpich.so") : mpi;
}

// Importing the framework loads its own libraries first, and those of NVIDIA's wheels.
Strings really_missing(const Dependencies& needs, const fs::path& site) {
  Strings missing;
  for (const std::string& name : needs.missing) {
    const bool ours = name.starts_with("libmpi") || name.starts_with("libnccl") || name.starts_with("libcudart");
    const bool in_wheel = std::ranges::any_of(entries_like(site / "nvidia", "*"),
                                              [&](const fs::path& wheel) { return fs::exists(wheel / "lib" / name); });
    if (ours && !in_wheel && !fs::exists(site / "torch/lib" / name)) missing.push_back(name);
  }
  return missing;
}

std::string cure_for(const std::string& library) {
  if (library.starts_with("libmpi.so.40")) return "install Open MPI (on Debian and Ubuntu: libopenmpi3)";
  if (library.starts_with("libmpi")) return "install the MPI that it was built with: .12 is MPICH or Intel MPI";
  return cat("install ", library, ", or add its folder to LD_LIBRARY_PATH");
}

// One variant that loads is enough: mpi4py's wheels have one for each MPI, and Horovod one for each framework.
// Returns that variant's MPI, or "".
std::string check_package(const CheckupInput& input, const std::string& name, const std::vector<fs::path>& variants,
                          Checkup& checkup) {
  Strings missing;
  for (const fs::path& variant : variants) {
    const Dependencies needs = dependencies_of(variant, input.env);
    missing = really_missing(needs, input.python->package(name)->parent_path());
    if (missing.empty()) return mpi_among(needs);
  }
  if (!missing.empty())
    checkup.findings.push_back({Level::error, "libraries",
                                cat(name, " needs ", join(missing, " and "), ", which the loader does not find"),
                                cure_for(missing.front())});
  return "";
}

}  // namespace

void check_mpi_libraries(const CheckupInput& input, Checkup& checkup) {
  std::vector<fs::path> horovod;
  for (const char* framework : {"torch", "tensorflow"}) {
    const auto folder = input.python->package("horovod");
    if (folder) std::ranges::copy(entries_like(*folder / framework, "mpi_lib*.so"), std::back_inserter(horovod));
  }
  const auto mpi4py = input.python->package("mpi4py");
  const auto bindings = mpi4py ? entries_like(*mpi4py, "MPI.*.so") : std::vector<fs::path>{};
  const std::string of_horovod = check_package(input, "horovod", horovod, checkup);
  const std::string of_mpi4py = check_package(input, "mpi4py", bindings, checkup);
  if (!of_horovod.empty() || !of_mpi4py.empty()) checkup.versions["mpi"] = of_horovod.empty() ? of_mpi4py : of_horovod;
  if (bindings.size() == 1 && !of_horovod.empty() && !of_mpi4py.empty() && of_horovod != of_mpi4py) {
    checkup.findings.push_back(
        {Level::error, "libraries",
         cat("Horovod uses ", of_horovod, " and mpi4py ", of_mpi4py, ": two MPIs in one process"),
         "rebuild one against the other's MPI"});
  }
}

}  // namespace muster::frameworks
