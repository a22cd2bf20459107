// Whether the libraries that Muster loads when they are first wanted would work here.
#include "base/library.hpp"
#include "diagnose/checkup.hpp"
#include "diagnose/loader.hpp"
#include "diagnose/nvidia_driver.hpp"

namespace muster {
namespace {

// What is still needed for some use. If nothing is, the use is ready.
using Needs = Strings;

std::string verdict(const Needs& needs) { return needs.empty() ? "ready" : "needs " + join(needs, ", "); }

Needs needs_of_library(const char* file, const Environment& env) {
  const fs::path library = library_folder() / file;
  if (!fs::exists(library)) return {cat("a Muster with ", file)};
  return dependencies_of(library, env).missing;
}

// The library's version is the one that counts, since a compatibility package makes it newer than the kernel's.
std::string version_of_driver(const std::optional<fs::path>& libcuda) {
  constexpr std::string_view stem = "libcuda.so.";
  const std::string name = libcuda.value_or("").filename();
  const bool is_versioned = name.starts_with(stem) && !name.starts_with("libcuda.so.1");
  return is_versioned ? name.substr(stem.size()) : nvidia::driver_version();
}

Needs needs_of_cuda_backend(const fs::path& backend, const std::string& driver, const Environment& env) {
  const Dependencies dependencies = dependencies_of(backend, env);
  Needs needs = dependencies.missing;
  const std::string cublas = dependencies.find("libcublasLt.so.");
  const auto cuda = parse_integer(cublas.substr(cublas.rfind('.') + 1));
  if (!cuda || driver.empty()) return needs;
  const std::string needed = nvidia::newer_driver_needed(*cuda, driver);
  if (!needed.empty()) needs.push_back(cat("driver ", needed, " or newer for CUDA ", *cuda, " (this is ", driver, ')'));
  return needs;
}

Needs needs_of_machine(const CheckupInput& input, bool has_libcuda) {
  constexpr int oldest_architecture = 75;
  if (!nvidia::driver_is_loaded()) return {"an NVIDIA driver"};
  Needs needs;
  if (!has_libcuda) needs.emplace_back("the driver's libcuda.so.1");
  if (input.gpus == 0) needs.emplace_back("a visible GPU");
  const nvidia::Gpu gpu = nvidia::first_visible_gpu(input.env);
  if (gpu.architecture > 0 && gpu.architecture < oldest_architecture)
    needs.push_back(
        cat("a GPU of sm_", oldest_architecture, " or newer (the ", gpu.model, " is sm_", gpu.architecture, ')'));
  return needs;
}

// One build that works is enough.
Needs needs_of_cuda(const CheckupInput& input) {
  const std::vector<fs::path> backends = backend_files("cuda");
  if (backends.empty()) return {"a Muster with backends/cuda.so"};
  const std::optional<fs::path> libcuda = find_library("libcuda.so.1", input.env);
  const std::string driver = version_of_driver(libcuda);
  Needs needs = needs_of_machine(input, libcuda.has_value());
  Strings alternatives;
  for (const fs::path& backend : backends) {
    const Needs of_backend = needs_of_cuda_backend(backend, driver, input.env);
    if (of_backend.empty()) return needs;
    alternatives.push_back(join(of_backend, " and "));
  }
  needs.push_back(join(alternatives, ", or else "));
  return needs;
}

// Only a job is told its MLflow server, so an image that is being built gets a warning.
void check_curl(const CheckupInput& input, Checkup& checkup) {
  const bool has_curl = find_library("libcurl.so.4", input.env) || find_library("libcurl-gnutls.so.4", input.env);
  checkup.facts["metrics to mlflow"] = verdict(has_curl ? Needs{} : Needs{"libcurl.so.4"});
  if (has_curl) return;
  const bool has_server = !input.topology.habits.metrics.mlflow_url.empty();
  checkup.findings.push_back({has_server ? Finding::Level::error : Finding::Level::warning, "libraries",
                              "Muster cannot send metrics to MLflow, as it does on Azure ML, without libcurl.so.4",
                              "install libcurl (on Debian and Ubuntu: libcurl4)"});
}

}  // namespace

// The backends' needs are facts and not findings, since most jobs never load them.
void check_own_libraries(const CheckupInput& input, Checkup& checkup) {
  checkup.facts["train on cpu"] = verdict(needs_of_library("backends/cpu.so", input.env));
  checkup.facts["train on cuda"] = verdict(needs_of_cuda(input));
  checkup.facts["read parquet"] = verdict(find_duckdb(input.env) ? Needs{} : Needs{"DuckDB (pip install duckdb-cli)"});
  check_curl(input, checkup);
  const Needs of_mpi_host = needs_of_library("pmix_host.so", input.env);
  checkup.facts["hosting mpi"] = verdict(of_mpi_host);
  if (of_mpi_host.empty() || !checkup.versions.contains("mpi")) return;
  checkup.findings.push_back({Finding::Level::error, "libraries",
                              "Muster cannot host MPI without " + join(of_mpi_host, ", "),
                              "install libpmix (on Debian and Ubuntu: libpmix2)"});
}

}  // namespace muster
