#include "watch/memory_trend.hpp"

#include <span>

namespace muster {
namespace {

constexpr int quarters = 4;
constexpr int most_samples = 64;
constexpr double share_worth_a_warning = 0.6;  // Of the limit.
constexpr int ages_ahead = 2;                  // It says little of a time further off than this many times its age.

}  // namespace

std::optional<MemoryTrend::Leak> MemoryTrend::add(Duration age, const std::map<int, std::int64_t>& bytes_by_rank,
                                                  const MemoryUse& node) {
  if (!samples_.empty() && age - samples_.back().age < age / 2 / most_samples) return std::nullopt;
  samples_.push_back({age, bytes_by_rank, node.used});
  std::erase_if(samples_, [&](const Sample& sample) { return sample.age < age / 2; });
  const bool is_filling = static_cast<double>(node.used) >= share_worth_a_warning * static_cast<double>(node.limit);
  if (std::ssize(samples_) <= quarters || node.limit == 0 || !is_filling) return std::nullopt;

  const auto bytes_at = [this](int quarter, int rank) {
    return samples_[(samples_.size() - 1) * quarter / quarters].bytes_of(rank);
  };
  const auto growth_of = [&](const auto& entry) { return entry.second - bytes_at(0, entry.first); };
  const auto fastest = std::ranges::max_element(bytes_by_rank, {}, growth_of);
  const std::int64_t node_growth = node.used - samples_.front().node_bytes;
  if (fastest == bytes_by_rank.end() || node_growth <= 0) return std::nullopt;
  const auto [rank, bytes] = *fastest;
  const std::int64_t growth = growth_of(*fastest);
  // Something other than the ranks may be what fills the node.
  if (growth * 2 * std::ssize(bytes_by_rank) < node_growth) return std::nullopt;
  for (int quarter = 0; quarter < quarters; ++quarter) {
    if (bytes_at(quarter + 1, rank) - bytes_at(quarter, rank) < growth / quarters / 3) return std::nullopt;
  }
  // Memory that only swings may pass that test by chance.
  const auto own_bytes = [rank = rank](const Sample& sample) { return sample.bytes_of(rank); };
  const std::size_t third = samples_.size() / 3;
  const std::int64_t early_peak = own_bytes(std::ranges::max(std::span(samples_).first(third), {}, own_bytes));
  const std::int64_t late_low = own_bytes(std::ranges::min(std::span(samples_).last(third), {}, own_bytes));
  if (late_low <= early_peak) return std::nullopt;

  const std::chrono::duration<double> span = age - samples_.front().age;
  const auto time_left = span * static_cast<double>(node.limit - node.used) / static_cast<double>(node_growth);
  if (time_left > ages_ahead * age) return std::nullopt;
  return Leak{.rank = rank,
              .bytes = bytes,
              .bytes_per_minute = std::llround(static_cast<double>(growth) * (1min / span)),
              .node = node,
              .time_left = std::max(0ms, std::chrono::floor<Duration>(time_left))};
}

}  // namespace muster
