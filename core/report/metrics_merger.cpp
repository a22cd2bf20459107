#include "report/metrics_merger.hpp"

#include <set>

#include "muster/json.hpp"

namespace muster {
namespace {

constexpr std::size_t most_held_bytes = std::size_t{64} << 20U;
// An evaluator is not waited for, so its metrics may come when the next round has begun.
constexpr std::size_t remembered_rounds = 4;

std::string line_of(const message::MetricValue& metric) {
  Json value = metric.value;
  if (!std::isfinite(metric.value)) value = std::to_string(metric.value);
  return cat(R"({"step":)", metric.step, ',', Json(metric.name).dump(), ':', value.dump(), "}\n");
}

}  // namespace

message::MetricReceipt MetricsMerger::add(const message::MetricBatch& batch, Clock::time_point now) {
  std::set<std::string> outranked;
  for (const message::MetricValue& metric : batch.values) {
    const auto [entry, is_new] = rounds_[batch.round].try_emplace(metric.name);
    Claim& claim = entry->second;
    if (is_new || metric.writer < claim.writer) {
      held_bytes_ -= claim.held_lines.size();
      claim = {.writer = metric.writer, .held_until = now + holding_time};
      if (metric.writer.is_first()) claim.held_until.reset();
    }
    if (claim.writer.replica < metric.writer.replica) outranked.insert(metric.name);
    if (metric.writer != claim.writer || (metric.writer.is_first() && batch.sender.is_leader())) continue;

    const std::string line = line_of(metric);
    if (claim.held_until) {
      claim.held_lines += line;
      held_bytes_ += line.size();
    } else {
      released_ += line;
    }
  }
  if (held_bytes_ > most_held_bytes) release_all();
  return {batch.sender, batch.round, static_cast<int>(batch.values.size()), {outranked.begin(), outranked.end()}};
}

void MetricsMerger::tick(Clock::time_point now) {
  if (held_bytes_ == 0) return;
  for (auto& [round, claims] : rounds_) {
    for (auto& [name, claim] : claims) {
      if (claim.held_until && now >= *claim.held_until) release(claim);
    }
  }
}

void MetricsMerger::begin_round(Round round) {
  for (auto& [earlier, claims] : rounds_) {
    if (earlier >= round) break;
    for (auto& [name, claim] : claims) release(claim);
  }
  while (rounds_.size() > remembered_rounds && rounds_.begin()->first < round) rounds_.erase(rounds_.begin());
}

void MetricsMerger::release_all() {
  for (auto& [round, claims] : rounds_) {
    for (auto& [name, claim] : claims) release(claim);
  }
}

void MetricsMerger::release(Claim& claim) {
  held_bytes_ -= claim.held_lines.size();
  released_ += std::exchange(claim.held_lines, {});
  claim.held_until.reset();
}

}  // namespace muster
