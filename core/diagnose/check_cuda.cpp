// A framework's CUDA against the driver and the GPU, both as /proc describes them.
#include <array>

#include "diagnose/checkup.hpp"

namespace muster {
namespace {

using Level = Finding::Level;
using Version = std::vector<std::int64_t>;

struct Gpu {
  std::string model;
  int architecture = 0;  // 0 if not known
};

const fs::path driver_folder = "/proc/driver/nvidia";

std::string driver_version() {
  for (const std::string& word : split(read_file(driver_folder / "version").value_or(""), " \n")) {
    if (word.find_first_not_of("0123456789.") == std::string::npos && contains(word, ".")) return word;
  }
  return "";
}

// By its name, since asking the driver takes seconds.
Gpu first_gpu() {
  static const std::map<std::string, int> architectures = {
      {"K80", 37}, {"M60", 52},  {"P100", 60}, {"P4", 61},   {"P40", 61},   {"V100", 70},  {"V100S", 70},
      {"T4", 75},  {"A100", 80}, {"A30", 80},  {"A10", 86},  {"A10G", 86},  {"A40", 86},   {"L4", 89},
      {"L40", 89}, {"L40S", 89}, {"H100", 90}, {"H200", 90}, {"GH200", 90}, {"B200", 100}, {"GB200", 100}};
  const auto gpus = entries_like(driver_folder / "gpus", "*");
  const Strings fields = split(gpus.empty() ? "" : read_file(gpus.front() / "information").value_or(""), ":\n");
  Gpu gpu{fields.size() > 1 ? fields[1] : ""};
  for (const std::string& word : split(gpu.model, " -")) {
    if (architectures.contains(word)) gpu.architecture = architectures.at(word);
  }
  return gpu;
}

void check_driver(const std::string& subject, const Version& cuda, const std::string& driver, Checkup& checkup) {
  static const std::map<std::int64_t, std::string> oldest = {
      {10, "410.48"}, {11, "450.80.02"}, {12, "525.60.13"}, {13, "580"}};
  const auto needed = oldest.find(cuda[0]);
  if (needed == oldest.end() || version_numbers(driver) >= version_numbers(needed->second)) return;
  const bool has_compat = !entries_like("/usr/local/cuda/compat", "libcuda.so*").empty();
  checkup.findings.push_back(
      {has_compat ? Level::warning : Level::error, "cuda",
       cat(subject, ", which needs driver ", needed->second, " or newer, but the driver is ", driver),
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

void check_cuda(const Patient& patient, Checkup& checkup) {
  const std::string driver = driver_version();
  const Gpu gpu = first_gpu();
  checkup.facts["driver"] = driver.empty() ? "none" : driver;
  checkup.facts["gpus"] = patient.gpus == 0 ? "none" : cat(patient.gpus, ' ', gpu.model);
  if (!patient.python) return;
  const PythonInstall& python = *patient.python;
  for (const auto& [framework, built_for] :
       StringMap{{"torch", python.torch_cuda()}, {"tensorflow", python.tensorflow_cuda()}}) {
    const Version cuda = version_numbers(built_for);
    if (!cuda.empty()) checkup.facts[framework + " cuda"] = built_for;
    if (patient.gpus == 0 || driver.empty() || !checkup.versions.contains(framework)) continue;
    if (cuda.empty()) {
      checkup.findings.push_back({Level::warning, "cuda", cat(framework, " is a CPU build, so it cannot use the GPUs"),
                                  "install a CUDA build"});
      continue;
    }
    const std::string subject = cat(framework, " is built for CUDA ", built_for);
    check_driver(subject, cuda, driver, checkup);
    check_architecture(subject, cuda, gpu, checkup);
  }
}

}  // namespace muster
