#include "rendezvous/shutdown.hpp"

namespace muster {
namespace {

constexpr Duration wait_for_flush = 10s;
constexpr Duration time_of_a_plain_end = 500ms;  // Of a replica that has nothing left to wait for.
constexpr Duration wait_for_exits = 2s;

}  // namespace

Shutdown::Shutdown(LeaderContext& context, const Outcome& outcome, Duration silence) : context_(context) {
  announce(outcome, silence);
}

void Shutdown::announce(const Outcome& outcome, Duration silence) {
  context_.log.debug("leader: ending the job with ", outcome.text());
  context_.record({.kind = JobEvent::Kind::end, .outcome = outcome, .silence = silence});
  outcome_ = outcome;
  announced_ = context_.now;
  deadline_ = context_.now + context_.policy.grace_after(outcome) + wait_for_flush;
  if (outcome.kind == Outcome::Kind::signal) hurry();
  for (const auto& [replica, seat] : context_.seating.all()) reporting_.insert(replica);
  context_.broadcast(message::End{outcome});
}

void Shutdown::joined(const Seat& seat) {
  reporting_.insert(seat.replica());
  context_.send({seat.link}, message::End{outcome_});
  if (stage_ == Stage::releasing) context_.send({seat.link}, message::Release{});
}

void Shutdown::lost(const Seat& seat, const Outcome& cause) {
  const bool was_reporting = reporting_.erase(seat.replica()) > 0;
  const bool was_at_work = still_at_work_.erase(seat.replica()) > 0;
  if (!was_reporting || !was_at_work || late_loss_) return;
  late_loss_ = cause;
  late_loss_->summary += ", while it still had an upload or output to finish";
}

// Its last output may still be on its way to a slow reader, and the leader's exit might end its container.
void Shutdown::handle(const Seat& seat, const message::Active& /*active*/) {
  if (stage_ != Stage::reporting) return;
  if (!is_hurried_) deadline_ = std::max(deadline_, context_.now + wait_for_flush);
  if (context_.now - announced_ >= time_of_a_plain_end) still_at_work_.insert(seat.replica());
}

void Shutdown::handle(const Seat& seat, const message::Done& done) {
  if (outcome_.failed() && !done.is_of_failure) return;  // It is about to hear of the loss, and to report again.
  const bool was_reporting = reporting_.erase(seat.replica()) > 0;
  if (was_reporting && done.loss.failed() && !late_loss_) late_loss_ = done.loss;
}

void Shutdown::advance() {
  if (stage_ == Stage::reporting && reporting_.empty() && late_loss_ && !outcome_.failed()) announce(*late_loss_, 0s);
  if (stage_ == Stage::reporting && (reporting_.empty() || context_.now >= deadline_)) stage_ = Stage::winding_up;
  if (stage_ == Stage::winding_up && context_.links.wind_up(outcome_)) {
    context_.log.debug("leader: releasing the others; ", reporting_.size(), " have not said Done");
    stage_ = Stage::releasing;
    deadline_ = context_.now + wait_for_exits;
    context_.send_if([](const Seat& seat) { return !seat.replica().is_leader(); }, message::Release{});
  }
  if (stage_ == Stage::releasing && (context_.seating.all().size() <= 1 || context_.now >= deadline_)) {
    stage_ = Stage::over;
    context_.send_to(Replica{}, message::Release{});
  }
}

}  // namespace muster
