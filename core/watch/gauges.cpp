#include "watch/gauges.hpp"

#include <numeric>

#include "process/cgroup.hpp"
#include "process/traffic.hpp"
#include "watch/nvml.hpp"

namespace muster {
namespace {

// A rank is idle if it stays below both for a whole period. Heartbeats and Muster's own questions do.
constexpr Duration period_of_idleness = 10s;
constexpr Duration cpu_time_of_work = 200ms;
constexpr std::uint64_t bytes_of_work = 16 << 10;

// From lines such as "MemTotal:  24601840 kB".
MemoryUse memory_of_machine() {
  const Strings words = split(read_file("/proc/meminfo").value_or(""), " \n");
  const auto bytes_under = [&](const char* key) -> std::int64_t {
    const auto found = std::ranges::find(words, key);
    return words.end() - found > 1 ? parse_integer(found[1]).value_or(0) << 10U : 0;
  };
  return {.used = bytes_under("MemTotal:") - bytes_under("MemAvailable:"), .limit = bytes_under("MemTotal:")};
}

MemoryUse memory_of_node() {
  const Cgroup cgroup;
  MemoryUse memory = memory_of_machine();
  const std::optional<Cgroup::MemoryRoom> room = cgroup.memory_room();
  if (room && room->limit < memory.limit) memory = {.used = room->limit - room->free, .limit = room->limit};
  memory.is_killed_whole = cgroup.is_killed_whole();
  return memory;
}

class RankGauge {
 public:
  Gauges::Rank measure(const RankProcesses& rank) {
    const auto now = Clock::now();
    Gauges::Rank reading{.usage = {.memory_bytes = memory_of(rank)}};
    const Duration cpu_time = cpu_time_since_last(rank);
    if (measured_) reading.usage.cpu_share = std::chrono::duration<double>(cpu_time) / (now - *measured_);
    measured_ = now;
    cpu_time_in_period_ += cpu_time;
    if (cpu_time_in_period_ >= cpu_time_of_work) {
      note_work();
    } else if (now - period_began_ >= period_of_idleness) {
      end_period(rank);
    }
    reading.idle_for = std::chrono::floor<Duration>(period_began_ - last_work_);
    return reading;
  }

 private:
  void note_work() {
    last_work_ = Clock::now();
    period_began_ = last_work_;
    cpu_time_in_period_ = 0s;
  }

  Duration cpu_time_since_last(const RankProcesses& rank) {
    std::map<pid_t, Duration> before = std::exchange(cpu_times_, {});
    Duration sum{};
    for (const ProcessInfo& process : rank.tree) {
      cpu_times_[process.pid] = process.cpu_time;
      sum += std::max(0ms, process.cpu_time - before[process.pid]);
    }
    return sum;
  }

  // Its traffic takes more reading of /proc, which a rank that computes is spared.
  void end_period(const RankProcesses& rank) {
    const Traffic traffic = meter_.measure(rank.tree);
    period_began_ = Clock::now();
    cpu_time_in_period_ = 0s;
    if (traffic.read + traffic.written + traffic.sent >= bytes_of_work) note_work();
  }

  std::map<pid_t, Duration> cpu_times_;
  TrafficMeter meter_;
  std::optional<Clock::time_point> measured_;
  Clock::time_point last_work_ = Clock::now();
  Clock::time_point period_began_ = last_work_;
  Duration cpu_time_in_period_{};
};

class NodeGauge {
 public:
  explicit NodeGauge(WatchSettings settings) : settings_(std::move(settings)) {}

  Gauges::Reading measure(Duration age) {
    Gauges::Reading reading{.memory = memory_of_node()};
    std::map<int, std::int64_t> bytes_by_rank;
    for (const WatchedCopy& copy : settings_.copies) {
      for (const RankProcesses& rank : find_ranks(copy, settings_.workers_folder)) {
        reading.ranks[rank.rank] = ranks_[rank.rank].measure(rank);
        bytes_by_rank[rank.rank] = reading.ranks[rank.rank].usage.memory_bytes;
      }
    }
    // Ranks that have ended keep their places. A launcher has the rank -1 until its workers are there.
    for (auto& [rank, one] : reading.ranks)
      one.position = std::distance(ranks_.lower_bound(std::min(rank, 0)), ranks_.find(rank));
    if (!leak_) leak_ = trend_.add(age, bytes_by_rank, reading.memory);
    reading.leak = leak_;
    return reading;
  }

 private:
  WatchSettings settings_;
  std::map<int, RankGauge> ranks_;
  MemoryTrend trend_;
  std::optional<MemoryTrend::Leak> leak_;
};

void keep_measuring(NodeGauge gauge, Watcher<Gauges::Reading>::Shared& shared) {
  const auto start = Clock::now();
  for (Duration pause = 500ms; shared.pause_until(Clock::now() + pause);) {
    const auto age = std::chrono::floor<Duration>(Clock::now() - start);
    Gauges::Reading reading = gauge.measure(age);
    pause = reading.memory.is_nearly_full() ? 1s : std::clamp<Duration>(age / 60, 1s, 5s);
    const std::scoped_lock lock(shared.mutex);
    shared.findings = std::move(reading);
  }
}

void keep_measuring_gpus(const Strings& gpus, Watcher<std::vector<Usage>>::Shared& shared) {
  while (shared.pause_until(Clock::now() + 1s)) {
    static const std::optional<Nvml> nvml = Nvml::open();
    if (!nvml) return;
    std::vector<Usage> usage(gpus.size());
    for (std::size_t at = 0; at < gpus.size(); ++at) nvml->measure(gpus[at], usage[at]);
    const std::scoped_lock lock(shared.mutex);
    shared.findings = std::move(usage);
  }
}

}  // namespace

std::int64_t memory_of(const RankProcesses& rank) {
  return std::transform_reduce(rank.tree.begin(), rank.tree.end(), std::int64_t{0}, std::plus{},
                               std::mem_fn(&ProcessInfo::resident_bytes));
}

Gauges::Gauges(WatchSettings settings, Strings gpus)
    : watcher_([settings = std::move(settings)](auto& shared) { keep_measuring(NodeGauge(settings), shared); }) {
  if (!gpus.empty())
    gpu_watcher_.emplace([gpus = std::move(gpus)](auto& shared) { keep_measuring_gpus(gpus, shared); });
}

// NVML knows processes only by their numbers outside the container, so each rank is taken to use its own GPU.
Gauges::Reading Gauges::latest() const {
  const auto copy = [](const auto& findings) { return findings; };
  Reading reading = watcher_.read(copy);
  const std::vector<Usage> gpus = gpu_watcher_ ? gpu_watcher_->read(copy) : std::vector<Usage>{};
  for (auto& [number, rank] : reading.ranks) {
    if (rank.position >= gpus.size()) continue;
    rank.usage.gpu_share = gpus[rank.position].gpu_share;
    rank.usage.gpu_memory_bytes = gpus[rank.position].gpu_memory_bytes;
    if (rank.usage.gpu_share > 0) rank.idle_for = 0s;
  }
  return reading;
}

}  // namespace muster
