#include "diagnose/nvidia_driver.hpp"

#include "diagnose/checkup.hpp"
#include "process/gpus.hpp"

namespace muster::nvidia {
namespace {

const fs::path driver_folder = "/proc/driver/nvidia";

// Each GPU has a file such as:
//   Model:           NVIDIA A100-SXM4-40GB
//   GPU UUID:        GPU-8932f937-d72c-4106-c12f-20bd9faed9f6
//   Device Minor:    2
std::vector<StringMap> listed_gpus() {
  std::vector<StringMap> gpus;
  for (const fs::path& folder : entries_like(driver_folder / "gpus", "*")) {
    StringMap& fields = gpus.emplace_back();
    for (const std::string& line : split(read_file(folder / "information").value_or(""), "\n")) {
      const std::size_t colon = line.find(':');
      if (colon != std::string::npos) fields[line.substr(0, colon)] = trim(line.substr(colon + 1));
    }
  }
  return gpus;
}

// `id` is as in CUDA_VISIBLE_DEVICES: the start of a UUID, or a position among the devices that can be opened.
bool is_named_by(const std::string& id, const StringMap& gpu) {
  const auto index = parse_integer(id);
  if (!index) return value_of(gpu, "GPU UUID").starts_with(id);
  const std::vector<int> devices = gpu_devices().usable;
  return *index < std::ssize(devices) && value_of(gpu, "Device Minor") == cat(devices[*index]);
}

// By its name, since asking the driver takes seconds.
int architecture_of(const std::string& model) {
  static const std::map<std::string, int> architectures = {
      {"K80", 37}, {"M60", 52},  {"P100", 60}, {"P4", 61},   {"P40", 61},   {"V100", 70},  {"V100S", 70},
      {"T4", 75},  {"A100", 80}, {"A30", 80},  {"A10", 86},  {"A10G", 86},  {"A40", 86},   {"L4", 89},
      {"L40", 89}, {"L40S", 89}, {"H100", 90}, {"H200", 90}, {"GH200", 90}, {"B200", 100}, {"GB200", 100}};
  for (const std::string& word : split(model, " -")) {
    if (architectures.contains(word)) return architectures.at(word);
  }
  return 0;
}

}  // namespace

bool driver_is_loaded() {
  std::error_code ignored;
  return fs::exists(driver_folder, ignored) || has_wsl_driver();
}

// The file begins: NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 01:15:15 UTC 2023
std::string driver_version() {
  for (const std::string& word : split(read_file(driver_folder / "version").value_or(""), " \n")) {
    if (word.find_first_not_of("0123456789.") == std::string::npos && contains(word, ".")) return word;
  }
  return "";
}

int listed_gpu_count() { return static_cast<int>(entries_like(driver_folder / "gpus", "*").size()); }

Gpu first_visible_gpu(const Environment& env) {
  const Strings visible = visible_gpus(env);
  const std::vector<StringMap> listed = listed_gpus();
  if (visible.empty() || listed.empty()) return {};
  auto found = std::ranges::find_if(listed, [&](const StringMap& gpu) { return is_named_by(visible.front(), gpu); });
  if (found == listed.end()) found = listed.begin();
  const std::string& model = value_of(*found, "Model");
  return {model, architecture_of(model)};
}

std::string newer_driver_needed(std::int64_t cuda_major, const std::string& driver) {
  static const std::map<std::int64_t, std::string> oldest = {
      {10, "410.48"}, {11, "450.80.02"}, {12, "525.60.13"}, {13, "580"}};
  const auto needed = oldest.find(cuda_major);
  if (needed == oldest.end() || version_numbers(driver) >= version_numbers(needed->second)) return "";
  return needed->second;
}

}  // namespace muster::nvidia
