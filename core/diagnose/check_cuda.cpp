// The GPUs, and a package's CUDA against them and their driver.
#include "diagnose/checkup.hpp"
#include "diagnose/nvidia_driver.hpp"
#include "process/gpus.hpp"

namespace muster {
namespace {

using Level = Finding::Level;
using Version = std::vector<std::int64_t>;
using nvidia::Gpu;

// Otherwise the job would run on the CPU without a word.
void check_unreachable_gpus(Checkup& checkup) {
  const std::vector<int> forbidden = gpu_devices().forbidden;
  if (!forbidden.empty()) {
    checkup.findings.push_back({Level::warning, "cuda",
                                cat("no GPU is visible, since this user may not open /dev/nvidia", forbidden.front()),
                                "add the user to the group that owns it"});
  } else if (nvidia::listed_gpu_count() > 0 && entries_like("/dev", "nvidia[0-9]*").empty()) {
    checkup.findings.push_back(
        {Level::warning, "cuda",
         cat("no GPU is visible: the driver has ", nvidia::listed_gpu_count(), ", but /dev has no device for any"),
         "start the container with --gpus, or run nvidia-smi once on a bare host; CUDA_VISIBLE_DEVICES= says that "
         "none is wanted"});
  }
}

void check_driver(const std::string& subject, const Version& cuda, const std::string& driver, Checkup& checkup) {
  const std::string needed = nvidia::newer_driver_needed(cuda[0], driver);
  if (needed.empty()) return;
  const bool has_compat = !entries_like("/usr/local/cuda/compat", "libcuda.so*").empty();
  checkup.findings.push_back({has_compat ? Level::warning : Level::error, "cuda",
                              cat(subject, ", which needs driver ", needed, " or newer, but the driver is ", driver),
                              has_compat ? "put /usr/local/cuda/compat first in LD_LIBRARY_PATH"
                                         : "install a build for an older CUDA, or use a machine with a newer driver"});
}

void check_architecture(const std::string& subject, const Version& cuda, const Gpu& gpu, Checkup& checkup) {
  // A build for sm_80 also runs on sm_86 and sm_89.
  static const std::map<int, Version> first_support = {{8, {11, 0}}, {9, {11, 8}}, {10, {12, 8}}};
  static const std::map<std::int64_t, int> oldest_supported = {{11, 35}, {12, 50}, {13, 75}};
  const auto first = first_support.find(gpu.architecture / 10);
  const bool too_new = first != first_support.end() && cuda < first->second;
  const bool too_old =
      oldest_supported.contains(cuda[0]) && gpu.architecture > 0 && gpu.architecture < oldest_supported.at(cuda[0]);
  if (!too_new && !too_old) return;
  checkup.findings.push_back({Level::error, "cuda",
                              cat(subject, ", which does not support the ", gpu.model, " (sm_", gpu.architecture, ')'),
                              too_new ? cat("install a build for CUDA ", join(first->second, "."), " or newer")
                                      : "install a build for an older CUDA, or choose a newer GPU"});
}

}  // namespace

void check_gpus(const CheckupInput& input, Checkup& checkup) {
  const std::string driver = nvidia::driver_version();
  checkup.facts["driver"] = driver.empty() ? "none" : driver;
  checkup.facts["gpus"] = input.gpus == 0 ? "none" : cat(input.gpus, ' ', nvidia::first_visible_gpu(input.env).model);
  if (input.wants_gpus && input.gpus == 0 && !input.env.contains("CUDA_VISIBLE_DEVICES"))
    check_unreachable_gpus(checkup);
}

void check_cuda_build(const std::string& package, const std::string& cuda_version, const CheckupInput& input,
                      Checkup& checkup) {
  const Version cuda = version_numbers(cuda_version);
  if (!cuda.empty()) checkup.facts[package + " cuda"] = cuda_version;
  const std::string driver = nvidia::driver_version();
  if (input.gpus == 0 || driver.empty()) return;
  if (cuda.empty()) {
    checkup.findings.push_back(
        {Level::warning, "cuda", cat(package, " is a CPU build, so it cannot use the GPUs"), "install a CUDA build"});
    return;
  }
  const std::string subject = cat(package, " is built for CUDA ", cuda_version);
  check_driver(subject, cuda, driver, checkup);
  check_architecture(subject, cuda, nvidia::first_visible_gpu(input.env), checkup);
}

}  // namespace muster
