#include "job/metrics_route.hpp"

namespace muster {
namespace {

constexpr Duration time_between_rounds = 10s;
constexpr Duration time_at_the_end = 10min;
// Workers may use up their grace period, and this is enough for each metric's latest value.
constexpr Duration least_time_to_send = 1500ms;
constexpr Duration wait_for_next_batch = 5s;

}  // namespace

MetricsRoute::MetricsRoute(const JobSetup& setup, EventLoop& loop, const Log& log, const fs::path& scratch,
                           TellLeader tell_leader)
    : setup_(setup),
      loop_(loop),
      log_(log),
      tell_leader_(std::move(tell_leader)),
      forwarder_(
          loop, setup.workers_folder, setup.topology.replica,
          [this](const message::MetricBatch& batch) { return send(batch); },
          [this](const std::string& text) { warn(text); }) {
  if (!setup.topology.replica.is_leader()) return;
  relay_.emplace(loop, log, setup.workers_folder / first_metrics_file, scratch, setup.topology, setup.env,
                 setup.events_folder(), setup.options.make_sinks);
  ticker_ = loop.every(1s, [this] {
    merger_.tick(Clock::now());
    relay_->append(merger_.take_lines());
  });
}

void MetricsRoute::look_at_file() {
  if (relay_) relay_->look_at_file();
}

void MetricsRoute::begin_jobs_round(Round round) {
  merger_.begin_round(round);
  relay_->append(merger_.take_lines());
  relay_->mark_round();
}

bool MetricsRoute::send(const message::MetricBatch& batch) {
  if (!relay_) return tell_leader_(batch);
  received(batch);
  return true;
}

void MetricsRoute::received(const message::MetricBatch& batch) {
  if (!relay_) return;
  last_batch_ = Clock::now();
  if (batch.is_last) give_up_on(batch.sender.name());
  if (batch.values.empty()) return;

  const message::MetricReceipt receipt = merger_.add(batch, Clock::now());
  if (batch.sender.is_leader()) {
    forwarder_.received(receipt);
  } else {
    tell_leader_(receipt);
  }
  if (!are_sinks_closed_) {
    relay_->append(merger_.take_lines());
    return;
  }
  merger_.release_all();
  if (!merger_.take_lines().empty()) warn(cat("the last metrics of ", batch.sender.name(), " came too late"));
}

// Every rank may make the same mistake, and on the leader the sinks' own readers find it too.
void MetricsRoute::warn(const std::string& text) {
  constexpr std::size_t most_shown = 20;
  if (relay_ && !are_sinks_closed_) {
    relay_->warn(text);
  } else if (warnings_given_.size() < most_shown && warnings_given_.insert(text).second) {
    log_.warn(text);
  }
}

Clock::time_point MetricsRoute::deadline_within(Duration patience) const {
  const auto now = Clock::now();
  if (!end_of_grace_) return now + patience;
  return std::clamp(*end_of_grace_, now + least_time_to_send, now + patience);
}

void MetricsRoute::send_now() {
  forwarder_.flush(/*to_the_end=*/false, Clock::now(), [] {});
}

void MetricsRoute::send_all(Callback done) {
  forwarder_.flush(/*to_the_end=*/true, deadline_within(time_between_rounds), std::move(done));
}

void MetricsRoute::hurry(Duration grace) {
  if (end_of_grace_) return;
  end_of_grace_ = Clock::now() + grace;
  forwarder_.hurry(deadline_within(time_at_the_end));
  if (relay_) relay_->hurry(deadline_within(time_at_the_end));
}

void MetricsRoute::finish(Callback done) {
  forwarder_.flush(/*to_the_end=*/true, deadline_within(time_at_the_end), [this, done = std::move(done)] {
    if (!forwarder_.close()) log_.warn("the last metrics of this replica may not have reached the leader");
    if (relay_) {
      wait_for_others(done);
    } else {
      done();
    }
  });
}

// Their workers may go on writing metrics for a whole grace period after the leader's have stopped.
void MetricsRoute::wait_for_others(Callback done) {
  const auto all_stopped = Clock::now() + setup_.policy.grace;
  const auto deadline = Clock::now() + setup_.policy.grace + time_at_the_end;
  const auto check = [this, all_stopped, deadline, done = std::move(done)] {
    auto until = std::min(deadline, std::max(all_stopped, last_batch_) + wait_for_next_batch);
    if (end_of_grace_) until = std::min(until, *end_of_grace_);
    if (!awaited_.empty() && Clock::now() < until) return;
    if (!awaited_.empty()) log_.debug("no longer waiting for the last metrics of ", join(awaited_, ", "));
    wait_.reset();
    finish_sinks(done);
  };
  wait_ = loop_.every(2ms, check);
  check();
}

void MetricsRoute::finish_sinks(Callback done) {
  ticker_.reset();
  merger_.release_all();
  relay_->append(merger_.take_lines());
  are_sinks_closed_ = true;
  relay_->finish(deadline_within(time_at_the_end), std::move(done));
}

}  // namespace muster
