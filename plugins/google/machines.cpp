// Which GPUs Compute Engine's machine types can have.
#include "job_parts.hpp"

namespace muster::google {
namespace {

using Offers = std::map<std::string, std::vector<int>>;  // the possible counts of each accelerator

std::optional<Offers> built_in_gpus(const std::string& machine) {
  struct Family {
    const char* prefix;
    const char* accelerator;
    std::map<std::string, int> sizes;
  };
  static const std::map<std::string, int> up_to_eight = {{"1g", 1}, {"2g", 2}, {"4g", 4}, {"8g", 8}};
  static const std::vector<Family> families = {
      {"a2-highgpu-", "NVIDIA_TESLA_A100", up_to_eight},
      {"a2-megagpu-", "NVIDIA_TESLA_A100", {{"16g", 16}}},
      {"a2-ultragpu-", "NVIDIA_A100_80GB", up_to_eight},
      {"a3-highgpu-", "NVIDIA_H100_80GB", up_to_eight},
      {"a3-megagpu-", "NVIDIA_H100_MEGA_80GB", {{"8g", 8}}},
      {"a3-ultragpu-", "NVIDIA_H200_141GB", {{"8g", 8}}},
      {"a4-highgpu-", "NVIDIA_B200", {{"8g", 8}}},
      {"a4x-highgpu-", "NVIDIA_GB200", {{"4g", 4}}},
      {"g2-standard-",
       "NVIDIA_L4",
       {{"4", 1}, {"8", 1}, {"12", 1}, {"16", 1}, {"32", 1}, {"24", 2}, {"48", 4}, {"96", 8}}},
      {"g4-standard-", "NVIDIA_RTX_PRO_6000", {{"48", 1}, {"96", 2}, {"192", 4}, {"384", 8}}},
  };
  for (const auto& [prefix, accelerator, sizes] : families) {
    for (const auto& [size, count] : sizes) {
      if (machine == prefix + size) return Offers{{accelerator, {count}}};
    }
  }
  return std::nullopt;
}

// Each GPU may serve only so many cores.
std::optional<Offers> attachable_gpus(const std::string& machine) {
  const Strings parts = split(machine, "-");
  const std::int64_t cores = parts.size() == 3 ? parse_integer(parts[2]).value_or(0) : 0;
  if (cores == 0 || std::ranges::count(Strings{"standard", "highmem", "highcpu", "ultramem", "megamem"}, parts[1]) == 0)
    return std::nullopt;
  if (std::ranges::count(Strings{"e2", "n2", "n4", "c2", "m1"}, parts[0]) > 0) return Offers{};
  if (parts[0] != "n1" || std::ranges::count(std::vector{2, 4, 8, 16, 32, 64, 96}, cores) == 0) return std::nullopt;
  const auto counts = [cores](int cores_for_each, int most) {
    std::vector<int> possible;
    for (int count = 1; count <= most; count *= 2) {
      if (count == most || std::int64_t{count} * cores_for_each >= cores) possible.push_back(count);
    }
    return possible;
  };
  Offers offers = {
      {"NVIDIA_TESLA_P4", counts(16, 4)}, {"NVIDIA_TESLA_T4", counts(16, 4)}, {"NVIDIA_TESLA_V100", counts(8, 8)}};
  if (cores <= 32 || machine == "n1-highcpu-64")
    offers.insert({{"NVIDIA_TESLA_P100", counts(16, 4)}, {"NVIDIA_TESLA_K80", counts(8, 8)}});
  return offers;
}

}  // namespace

int count_gpus(const kit::Field& machine, const kit::Field& accelerator, const kit::Field& count) {
  constexpr int most_gpus = 1024;
  const std::string type = machine.text();
  const std::string gpu = accelerator.text() == "ACCELERATOR_TYPE_UNSPECIFIED" ? "" : accelerator.json().text();
  const int gpus = count.integer(0, 0, most_gpus);
  if (type.empty() || type == "cloud-tpu" || type.starts_with("ct") || gpu.starts_with("TPU")) return 0;
  const auto built_in = built_in_gpus(type);
  const auto offers = built_in ? built_in : attachable_gpus(type);
  if (!offers) {
    machine.warn(cat("is ", excerpt(type), ", a machine type that Muster does not know"),
                 "check its spelling; its GPUs are not checked");
    return gpus;
  }
  if (gpu.empty() && gpus == 0 && !built_in) return 0;

  Strings names;
  for (const auto& [name, counts] : *offers) names.push_back(name);
  const auto offer = offers->find(gpu);
  if (offers->empty()) {
    accelerator.error(cat("asks for a GPU, but ", type, " takes none"), "choose an n1, g2 or a2 machine");
  } else if (offer == offers->end()) {
    accelerator.error(cat("is ", gpu.empty() ? "missing" : excerpt(gpu), ", but ", type, " has ", join(names, " or ")),
                      "write " + join(names, " or "));
  } else if (std::ranges::count(offer->second, gpus) == 0) {
    const std::string possible = join(offer->second, " or ");
    count.error(
        cat("is ", gpus, ", but ", type, " has ", possible == "1" ? "one GPU" : possible + " GPUs", " of type ", gpu),
        cat("write ", possible, ", or choose another machine"));
  }
  return gpus;
}

}  // namespace muster::google
