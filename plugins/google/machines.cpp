// The machine types that Google lists for training, and the GPUs that they can have.
#include "job_parts.hpp"

namespace muster::google {
namespace {

using Offers = std::map<std::string, std::vector<int>>;  // the possible counts of each accelerator

// Some machine types come with their GPUs, so they have exactly one offer.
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

// GPUs are attached in powers of two, and each may serve only so many of the machine's cores, unless the machine has
// the most that it can take. With 32 cores, 16 for each GPU and at most 4 GPUs, the counts are 2 and 4.
std::vector<int> possible_counts(std::int64_t cores, int cores_per_gpu, int most_gpus) {
  std::vector<int> counts;
  for (int count = 1; count <= most_gpus; count *= 2) {
    const bool serves_all_cores = std::int64_t{count} * cores_per_gpu >= cores;
    if (serves_all_cores || count == most_gpus) counts.push_back(count);
  }
  return counts;
}

// The offers for a type such as n1-standard-8. They are empty if it takes no GPUs, and absent if it is not known.
std::optional<Offers> attachable_gpus(const std::string& machine) {
  const Strings known_kinds = {"standard", "highmem", "highcpu", "ultramem", "megamem"};
  const Strings series_without_gpus = {"e2", "n2", "n4", "c2", "m1"};
  const std::vector<int> n1_core_counts = {2, 4, 8, 16, 32, 64, 96};

  const Strings parts = split(machine, "-");
  if (parts.size() != 3) return std::nullopt;
  const std::string& series = parts[0];
  const std::string& kind = parts[1];
  const std::int64_t cores = parse_integer(parts[2]).value_or(0);
  if (cores == 0 || std::ranges::count(known_kinds, kind) == 0) return std::nullopt;
  if (std::ranges::count(series_without_gpus, series) > 0) return Offers{};
  if (series != "n1" || std::ranges::count(n1_core_counts, cores) == 0) return std::nullopt;

  Offers offers;
  offers["NVIDIA_TESLA_P4"] = possible_counts(cores, 16, 4);
  offers["NVIDIA_TESLA_T4"] = possible_counts(cores, 16, 4);
  offers["NVIDIA_TESLA_V100"] = possible_counts(cores, 8, 8);
  if (cores <= 32 || machine == "n1-highcpu-64") {
    offers["NVIDIA_TESLA_P100"] = possible_counts(cores, 16, 4);
    offers["NVIDIA_TESLA_K80"] = possible_counts(cores, 8, 8);
  }
  return offers;
}

// Compute Engine has more types than the training services offer, and so the name alone does not tell.
void check_listed(const kit::Field& machine) {
  static const std::map<std::string, std::string> sizes = {
      {"c2-standard", "4 8 16 30 60"},
      {"e2-highcpu", "16 32"},
      {"e2-highmem", "2 4 8 16"},
      {"e2-standard", "4 8 16 32"},
      {"m1-megamem", "96"},
      {"m1-ultramem", "40 80 160"},
      {"n1-highcpu", "16 32 64 96"},
      {"n1-highmem", "2 4 8 16 32 64 96"},
      {"n1-standard", "4 8 16 32 64 96"},
      {"n2-highcpu", "16 32 48 64 80"},
      {"n2-highmem", "2 4 8 16 32 48 64 80"},
      {"n2-standard", "4 8 16 32 48 64 80"},
      {"n4-highcpu", "2 4 8 16 32 48 64 80"},
      {"n4-highmem", "2 4 8 16 32 48 64 80"},
      {"n4-standard", "2 4 8 16 32 48 64 80"},
  };
  const std::string& type = machine.json().text();
  const std::string family = type.substr(0, type.rfind('-'));
  const std::string complaint = cat("is ", excerpt(type), ", which Google does not list for training");
  if (!sizes.contains(family)) {
    machine.warn(complaint, "choose another family, such as n1-standard");
    return;
  }
  const Strings listed = split(sizes.at(family), " ");
  if (std::ranges::count(listed, type.substr(family.size() + 1)) == 0)
    machine.warn(complaint, cat("write ", family, "-N, where N is one of ", join(listed, ", ")));
}

void check_support(const kit::Field& accelerator) {
  const std::string& name = accelerator.json().text();
  constexpr const char* cure = "choose another, such as NVIDIA_TESLA_T4";
  if (name == "NVIDIA_TESLA_K80") accelerator.warn("is the K80, which Google no longer lists", cure);
  if (name == "NVIDIA_TESLA_P100") accelerator.warn("is the P100, whose support ended on 2026-09-15", cure);
}

}  // namespace

int count_gpus(const kit::Field& machine, const kit::Field& accelerator, const kit::Field& count) {
  constexpr int most_gpus = 1024;
  const std::string type = machine.text();
  std::string gpu = accelerator.text();
  if (gpu == "ACCELERATOR_TYPE_UNSPECIFIED") gpu.clear();
  const int gpus = count.integer(0, 0, most_gpus);
  const bool is_tpu = type == "cloud-tpu" || type.starts_with("ct") || gpu.starts_with("TPU");
  if (type.empty() || is_tpu) return 0;
  std::optional<Offers> offers = built_in_gpus(type);
  const bool built_in = offers.has_value();
  if (!built_in) offers = attachable_gpus(type);
  if (!offers) {
    machine.warn(cat("is ", excerpt(type), ", a machine type that Muster does not know"),
                 "check its spelling; its GPUs are not checked");
    return gpus;
  }
  if (!built_in) check_listed(machine);
  if (gpu.empty() && gpus == 0 && !built_in) return 0;

  Strings names;
  for (const auto& [name, counts] : *offers) names.push_back(name);
  const auto offer = offers->find(gpu);
  if (offers->empty()) {
    accelerator.error(cat("asks for a GPU, but ", type, " takes none"), "choose an n1, g2 or a2 machine");
  } else if (offer == offers->end()) {
    const std::string asked = gpu.empty() ? "missing" : excerpt(gpu);
    const std::string offered = join(names, " or ");
    accelerator.error(cat("is ", asked, ", but ", type, " has ", offered), "write " + offered);
  } else if (std::ranges::count(offer->second, gpus) == 0) {
    const std::string possible = join(offer->second, " or ");
    const std::string offered = possible == "1" ? "one GPU" : possible + " GPUs";
    count.error(cat("is ", gpus, ", but ", type, " has ", offered, " of type ", gpu),
                cat("write ", possible, ", or choose another machine"));
  } else {
    check_support(accelerator);
  }
  return gpus;
}

}  // namespace muster::google
