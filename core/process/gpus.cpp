#include "process/gpus.hpp"

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace muster {
namespace {

std::size_t count_present_gpus(const fs::path& root) {
  const std::size_t devices = gpu_devices(root).usable.size();
  if (devices > 0) return devices;
  return has_wsl_driver(root) ? 1 : 0;  // WSL's one device does not tell how many GPUs are behind it.
}

// With no devices the list is taken at its word, so that a missing driver becomes an error and not a run on the CPU.
bool names_another_gpu(const std::string& id, const Strings& earlier, std::size_t present) {
  if (std::ranges::find(earlier, id) != earlier.end()) return false;
  if (const auto index = parse_integer(id)) return *index >= 0 && (present == 0 || std::cmp_less(*index, present));
  if (id.starts_with("GPU-")) return present == 0 || earlier.size() < present;
  return id.starts_with("MIG-");  // One GPU may be cut into several of these.
}

}  // namespace

GpuDevices gpu_devices(const fs::path& root) {
  constexpr std::string_view prefix = "nvidia";
  GpuDevices devices;
  for (const fs::path& device : entries_like(root / "dev", "nvidia[0-9]*")) {
    const auto number = parse_integer(device.filename().native().substr(prefix.size()));
    if (!number) continue;
    // The kernel asks the device cgroup here too, and its refusal is EPERM.
    if (::access(device.c_str(), R_OK | W_OK) == 0) {
      devices.usable.push_back(static_cast<int>(*number));
    } else if (errno == EACCES) {
      devices.forbidden.push_back(static_cast<int>(*number));
    }
  }
  std::ranges::sort(devices.usable);
  return devices;
}

bool has_wsl_driver(const fs::path& root) {
  std::error_code ignored;
  if (!fs::exists(root / "dev/dxg", ignored)) return false;
  if (fs::exists(root / "usr/lib/wsl/lib/libcuda.so.1", ignored)) return true;
  // Docker mounts the driver's own folder instead.
  return std::ranges::any_of(entries_like(root / "usr/lib/wsl/drivers", "*"),
                             [&](const fs::path& driver) { return fs::exists(driver / "libcuda.so.1.1", ignored); });
}

// The kernel lists the host's processors and GPUs alike. A GPU has SIMD units, and is ours if its device is:
//   simd_count 1216
//   drm_render_minor 128
int count_amd_gpus(const Environment& env, const fs::path& root) {
  int present = 0;
  for (const fs::path& node : entries_like(root / "sys/class/kfd/kfd/topology/nodes", "*")) {
    StringMap properties;
    for (const std::string& line : split(read_file(node / "properties").value_or(""), "\n")) {
      const Strings words = split(line, " ");
      properties[words.front()] = words.back();
    }
    const fs::path device = root / cat("dev/dri/renderD", value_of(properties, "drm_render_minor"));
    const bool is_gpu = parse_integer(value_of(properties, "simd_count")).value_or(0) > 0;
    if (is_gpu && ::access(device.c_str(), R_OK | W_OK) == 0) ++present;
  }
  for (const char* name : {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) {
    if (!env.contains(name)) continue;
    const Strings ids = split(env.at(name), ",");
    const auto end = std::ranges::find(ids, "-1");
    present = std::min(present, static_cast<int>(end - ids.begin()));
  }
  return present;
}

Strings mig_slices(const Environment& env) {
  const std::string& list = value_of(env, "CUDA_VISIBLE_DEVICES");
  return list.starts_with("MIG-") ? split(list, ",") : Strings{};
}

Strings visible_gpus(const Environment& env, const fs::path& root) {
  const std::size_t present = count_present_gpus(root);
  Strings visible;
  if (!env.contains("CUDA_VISIBLE_DEVICES")) {
    while (visible.size() < present) visible.push_back(cat(visible.size()));
    return visible;
  }
  // CUDA reads the list up to the first entry that names no GPU.
  for (const std::string& id : split(value_of(env, "CUDA_VISIBLE_DEVICES"), ",")) {
    if (!names_another_gpu(id, visible, present)) break;
    visible.push_back(id);
  }
  return visible;
}

}  // namespace muster
