#include "report/metrics_forwarder.hpp"

#include <utility>

namespace muster {
namespace {

constexpr Duration between_passes = 500ms;
constexpr Duration longest_reading = 5ms;
constexpr Duration wait_for_receipt = 5s;
constexpr int most_unanswered_values = 2000;

// It is above every rank.
constexpr int first_unranked = 1 << 27;
// It stands for a writer that is lower than all on this replica.
constexpr MetricWriter outranking_all = {-1, 0, 0};

int place_of(Replica replica, const Roster& roster) {
  const Member* member = roster.find(replica);
  if (replica.is_trainer() && member != nullptr) return member->first_rank;
  return first_unranked + (static_cast<int>(replica.role) * max_replicas) + replica.index;
}

// The name is such as metrics.jsonl, metrics-rank-3.jsonl or metrics-ray-head.jsonl.
std::optional<int> rank_in_name(const fs::path& file) {
  constexpr std::string_view prefix = "metrics-rank-";
  if (file.filename() == first_metrics_file) return 0;
  const std::string stem = file.stem();
  if (!stem.starts_with(prefix)) return std::nullopt;
  return parse_integer(stem.substr(prefix.size()));
}

}  // namespace

MetricsForwarder::MetricsForwarder(EventLoop& loop, fs::path folder, Replica replica, Send send, Warn warn)
    : loop_(loop),
      folder_(std::move(folder)),
      send_(std::move(send)),
      warn_(std::move(warn)),
      batch_{.sender = replica} {}

void MetricsForwarder::begin_round(const Roster& roster) {
  round_ = roster.round;
  place_ = place_of(batch_.sender, roster);
  lowest_.clear();
  for (auto& [process, source] : sources_) source.reader.forget_unwanted();
  // A leader that was lost will never answer.
  unanswered_values_ = 0;
  timer_ = loop_.after(between_passes, [this] { work(); });
}

void MetricsForwarder::received(const message::MetricReceipt& receipt) {
  unanswered_values_ = std::max(0, unanswered_values_ - receipt.values);
  last_exchange_ = Clock::now();
  if (state_ == State::waiting_for_receipt) timer_ = loop_.after(0ms, [this] { work(); });
  if (receipt.round != round_) return;
  for (const std::string& name : receipt.outranked) lowest_[name] = outranking_all;
}

void MetricsForwarder::flush(bool to_the_end, Clock::time_point deadline, Callback done) {
  flush_ = {to_the_end, deadline, std::move(done)};
  // A pass that is under way may have gone by a file before its last lines came.
  next_process_.reset();
  work();
}

void MetricsForwarder::hurry(Clock::time_point deadline) {
  if (flush_) flush_->deadline = std::min(flush_->deadline, deadline);
}

bool MetricsForwarder::close() {
  timer_.reset();
  const bool is_complete = state_ == State::caught_up;
  state_ = State::caught_up;
  batch_.is_last = true;
  send_(batch_);
  batch_.values.clear();
  return is_complete;
}

void MetricsForwarder::work() {
  state_ = read_for_a_moment();
  Duration pause = between_passes;
  if (state_ == State::behind) pause = 1ms;
  timer_ = loop_.after(pause, [this] { work(); });
  if (!flush_) return;

  const bool may_be_answered = state_ == State::waiting_for_receipt && Clock::now() < last_exchange_ + wait_for_receipt;
  const bool can_go_on = state_ == State::behind || may_be_answered;
  if (can_go_on && Clock::now() < flush_->deadline) return;
  const Callback done = std::move(flush_->done);
  flush_.reset();
  done();
}

MetricsForwarder::State MetricsForwarder::read_for_a_moment() {
  if (!send_batch()) return State::without_leader;
  if (unanswered_values_ >= most_unanswered_values) return State::waiting_for_receipt;
  if (!next_process_) begin_pass();

  const auto deadline = Clock::now() + longest_reading;
  auto source = sources_.lower_bound(*next_process_);
  while (source != sources_.end()) {
    read(source->first, source->second);
    ++source;
    if (Clock::now() >= deadline || std::ssize(batch_.values) >= most_unanswered_values) break;
  }
  next_process_.reset();
  if (source != sources_.end()) next_process_ = source->first;

  if (!send_batch()) return State::without_leader;
  if (next_process_ || has_backlog_) return State::behind;
  return State::caught_up;
}

void MetricsForwarder::begin_pass() {
  for (const fs::path& file : entries_like(folder_, "metrics*.jsonl")) {
    const int unranked = first_unranked + static_cast<int>(processes_.size());
    const auto [entry, is_new] = processes_.try_emplace(file.filename(), rank_in_name(file).value_or(unranked));
    if (is_new) sources_.try_emplace(entry->second, file, warn_);
  }
  next_process_ = 0;
  has_backlog_ = false;
}

void MetricsForwarder::read(int process, Source& source) {
  try {
    source.files.refresh();
  } catch (const Error& error) {
    warn_(cat("metrics are being lost, since MUSTER_METRICS cannot be read: ", error.what()));
  }
  const auto take = [&](int rank, const Metric& metric) {
    const MetricWriter writer = {place_, process, rank};
    if (!is_wanted(writer, metric.name)) return false;
    if (batch_.values.empty()) batch_.round = round_;
    batch_.values.push_back({writer, metric.name, metric.value, metric.step});
    lowest_[metric.name] = writer;
    // The sinks read that worker's file themselves, so one value is enough to claim the name.
    if (writer.is_first() && batch_.sender.is_leader()) lowest_[metric.name] = outranking_all;
    return true;
  };
  const bool has_read = source.reader.offer_next(take, flush_ && flush_->to_the_end);
  if (has_read && source.reader.unread_bytes() > 0) has_backlog_ = true;
}

bool MetricsForwarder::is_wanted(const MetricWriter& writer, const std::string& name) const {
  const auto lowest = lowest_.find(name);
  return lowest == lowest_.end() || writer <= lowest->second;
}

bool MetricsForwarder::send_batch() {
  if (batch_.values.empty()) return true;
  // They are counted first, because on the leader the receipt comes before `send_` returns.
  const int count = static_cast<int>(batch_.values.size());
  unanswered_values_ += count;
  if (!send_(batch_)) {
    unanswered_values_ -= count;
    return false;
  }
  last_exchange_ = Clock::now();
  batch_.values.clear();
  return true;
}

}  // namespace muster
