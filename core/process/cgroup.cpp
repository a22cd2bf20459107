#include "process/cgroup.hpp"

#include <algorithm>

#include "muster/text.hpp"

namespace muster {
namespace {

Strings words_of(const fs::path& file) { return split(read_file(file).value_or(""), " \n"); }

// A missing file, "max" and -1 all mean no limit.
std::optional<std::int64_t> limit_at(const Strings& words, std::size_t index) {
  const auto value = index < words.size() ? parse_integer(words[index]) : std::nullopt;
  return value > 0 ? value : std::nullopt;
}

std::int64_t count_under(const Strings& words, const std::string& key) {
  return limit_at(words, std::ranges::find(words, key) - words.begin() + 1).value_or(0);
}

std::optional<std::int64_t> memory_limit_in(const fs::path& folder) {
  constexpr std::int64_t unlimited_in_v1 = std::int64_t{1} << 62U;
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    const auto limit = limit_at(words_of(folder / file), 0);
    if (limit && *limit < unlimited_in_v1) return limit;
  }
  return std::nullopt;
}

}  // namespace

// The folders of this process's group and of those above it, innermost first. In a container the inner ones may not
// exist, as the mount's root is then the group itself. /proc/self/cgroup has lines such as:
//   4:cpu,cpuacct:/docker/abc     version 1, with a tree for each controller
//   0::/pod/app                   version 2, with one tree for all
std::vector<fs::path> Cgroup::folders(std::string_view controller) const {
  std::vector<fs::path> found;
  for (const std::string& line : split(read_file(root_ / "proc/self/cgroup").value_or(""), "\n")) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const Strings controllers = split(line.substr(first + 1, second - first - 1), ",");
    if (!controllers.empty() && std::ranges::count(controllers, controller) == 0) continue;
    const fs::path mount = root_ / "sys/fs/cgroup" / (controllers.empty() ? "" : controller);
    for (fs::path group = fs::path(line.substr(second + 1)).relative_path(); !group.empty();
         group = group.parent_path()) {
      found.push_back(mount / group);
    }
    found.push_back(mount);
  }
  return found;
}

std::optional<double> Cgroup::cpu_quota() const {
  std::optional<double> tightest;
  for (const fs::path& folder : folders("cpu")) {
    const Strings v2 = words_of(folder / "cpu.max");
    const auto quota = limit_at(v2.empty() ? words_of(folder / "cpu.cfs_quota_us") : v2, 0);
    if (!quota) continue;
    const auto period = v2.empty() ? limit_at(words_of(folder / "cpu.cfs_period_us"), 0) : limit_at(v2, 1);
    const double cores = static_cast<double>(*quota) / static_cast<double>(period.value_or(100000));
    tightest = std::min(tightest.value_or(cores), cores);
  }
  return tightest;
}

std::optional<std::int64_t> Cgroup::memory_limit() const {
  std::optional<std::int64_t> tightest;
  for (const fs::path& folder : folders("memory")) {
    if (const auto limit = memory_limit_in(folder)) tightest = std::min(tightest.value_or(*limit), *limit);
  }
  return tightest;
}

std::optional<Cgroup::MemoryRoom> Cgroup::memory_room() const {
  std::optional<MemoryRoom> tightest;
  for (const fs::path& folder : folders("memory")) {
    const auto limit = memory_limit_in(folder);
    if (!limit) continue;
    const Strings v2 = words_of(folder / "memory.current");
    const std::int64_t used = limit_at(v2.empty() ? words_of(folder / "memory.usage_in_bytes") : v2, 0).value_or(0);
    const Strings counts = words_of(folder / "memory.stat");
    const std::string prefix = v2.empty() ? "total_" : "";
    const std::int64_t cache =
        count_under(counts, prefix + "inactive_file") + count_under(counts, prefix + "active_file");
    const MemoryRoom room{.limit = *limit, .free = *limit - used + cache};
    if (!tightest || room.free < tightest->free) tightest = room;
  }
  return tightest;
}

bool Cgroup::is_killed_whole() const {
  const auto is_set = [](const fs::path& folder) { return words_of(folder / "memory.oom.group") == Strings{"1"}; };
  return std::ranges::any_of(folders("memory"), is_set);
}

std::int64_t Cgroup::oom_kills() const {
  for (const fs::path& folder : folders("memory")) {
    for (const char* file : {"memory.events", "memory.oom_control"}) {
      const Strings words = words_of(folder / file);
      if (std::ranges::count(words, "oom_kill") > 0) return count_under(words, "oom_kill");
    }
  }
  return 0;
}

}  // namespace muster
