#include "rendezvous/participant.hpp"

#include <utility>

namespace muster {
namespace {

using Kind = Outcome::Kind;

// For a replica of an elastic job to learn whether it has been dropped, or the leader has gone.
constexpr Duration time_to_redial = 1s;
// For one that cannot tell whether it is cut off, and may be let in again, or the leader's machine is down.
constexpr int peer_timeouts_to_redial = 10;

Outcome about_leader(Kind kind, std::string summary) {
  Outcome outcome = Outcome::of(kind, exit_status::unavailable, std::move(summary));
  outcome.replica = Replica{}.name();
  outcome.node = 0;
  return outcome;
}

}  // namespace

Participant::Participant(Link& link, Host& host, message::Hello hello, const Policy& policy, std::string leader_name,
                         const Log& log)
    : link_(link),
      host_(host),
      hello_(std::move(hello)),
      policy_(policy),
      leader_name_(std::move(leader_name)),
      log_(log),
      next_notice_(first_notice),
      join_deadline_(policy.join_timeout) {}

void Participant::connected(const std::string& own_address, const std::string& leader_address) {
  if (outcome_) return;
  connected_ = true;
  heard_ = now_;
  hello_.offer.address = own_address;
  hello_.leader_address = leader_address;
  hello_.time_to_join = pending_loss_ ? policy_.join_timeout : join_deadline_ - now_;
  hello_.age = uptime();
  hello_.has_workers = work_ != Work::none;
  hello_.old_leaders_time = std::max(old_leaders_end_ - uptime(), 0ms);
  hello_.old_followers_time = std::max(old_followers_end_ - uptime(), 0ms);
  send(hello_);
}

void Participant::disconnected(const std::string& reason, Parting parting, bool may_be_cut_off) {
  const bool was_seated = std::exchange(seated_, false);
  const bool was_in_a_round = was_seated && round_;
  connected_ = false;
  host_.leader_has_gone();
  last_obstacle_ = reason;
  log_.debug("the connection to the leader has ended: ", reason);
  const std::optional<Outcome> suspension = host_.own_suspension();
  const Outcome lost = suspension.value_or(loss_of_leader(reason, may_be_cut_off));
  const bool may_be_replaced = parting == Parting::presumed && lease_length_ > 0s;
  const bool may_be_stale = lease_length_ > 0s ? is_lease_over() : suspension.has_value();
  if (!is_job_over_ && (may_be_replaced || may_be_stale)) fence(lost);
  // Any leader waits until the lease has run out, so they may save until then. A new one waits for the grace period
  // too.
  if (was_seated && lease_end_ && parting == Parting::certain) set_lease(*lease_end_ + policy_.grace);
  if (outcome_ || signal_) {
    give_up(outcome_ ? *outcome_ : *signal_);
    return;
  }
  if (was_in_a_round && policy_.replicas_return) {
    // A leader that is only cut off loses the others at about this time, and then gives its workers the grace period.
    if (parting != Parting::certain) old_leaders_end_ = uptime() + policy_.heartbeat() + policy_.grace + lease_margin;
    old_followers_end_ = uptime() + policy_.longest_life_of_stale_workers();
    await_another_leader(lost, policy_.join_timeout);
  } else if (was_in_a_round && policy_.is_elastic()) {
    // The job may have gone on without this replica, and would then take it back.
    pending_loss_ = lost;
    Duration patience = suspension ? policy_.peer_timeout : time_to_redial;
    if (may_be_cut_off) patience = std::min(policy_.join_timeout, peer_timeouts_to_redial * policy_.peer_timeout);
    await_another_leader(lost, patience);
  } else if (was_in_a_round) {
    give_up(lost);
    return;
  }
  link_.redial();
}

Outcome Participant::loss_of_leader(const std::string& reason, bool may_be_cut_off) const {
  if (!may_be_cut_off) return about_leader(Kind::lost, cat(leader_name_, " was lost: ", reason));
  return Outcome::of(Kind::lost, exit_status::unavailable,
                     cat(hello_.offer.replica.name(), " on ", hello_.host, " cannot reach ", leader_name_, ": ", reason,
                         "; either this node is cut off, or that one is cut off or down"));
}

Outcome Participant::loss_of_lease() {
  const std::string reason = cat("no answer for ", duration_text(lease_length_), " (--peer-timeout)");
  return host_.own_suspension().value_or(loss_of_leader(reason, /*may_be_cut_off=*/true));
}

void Participant::await_another_leader(const Outcome& lost, Duration patience) {
  join_deadline_ = now_ + patience;
  next_notice_ = now_ + first_notice;
  stop_work(lost);
}

bool Participant::is_lease_over() {
  return work_ != Work::none && lease_end_ && (uptime() >= *lease_end_ || host_.has_lease_expired());
}

// The host needs to know of it only while there are workers.
void Participant::set_lease(std::optional<Time> end) {
  lease_end_ = end;
  host_.hold_lease(work_ == Work::none ? std::nullopt : end);
}

void Participant::fence(const Outcome& cause) {
  if (work_ == Work::none || stop_reason_ == StopReason::stale) return;
  stop_work({StopReason::stale, cause});
  host_.notice(Log::Level::warning, cause.summary +
                                        "; the job may have gone on without this replica, so its workers "
                                        "are killed without being asked to save");
  if (round_) tell(message::Fenced{*round_, cause});
}

void Participant::send(const Message& message) {
  if (log_.shows(Log::Level::debug) && !is_heartbeat(message)) log_.debug("sending ", describe(message));
  link_.send(message);
}

void Participant::received(const Message& message) {
  if (!connected_) return;
  heard_ = now_;
  if (log_.shows(Log::Level::debug) && !is_heartbeat(message)) log_.debug("received ", describe(message));
  std::visit([this](const auto& content) { handle(content); }, message);
  advance();
}

void Participant::tick(Time now) {
  now_ = now;
  if (is_lease_over()) fence(loss_of_lease());
  check_time_limit();
  if (connected_ && !released_ && !is_leader() && now - heard_ > policy_.peer_timeout) {
    disconnected(cat("no heartbeat for ", duration_text(policy_.peer_timeout), " (--peer-timeout)"), Parting::presumed,
                 link_.is_unacknowledged());
  }
  if (!seated_) {
    wait_for_leader();
    return;
  }
  if (active_ && now >= next_active_) {
    next_active_ = now + between_signs_of_activity();
    send(*active_);
    active_.reset();
  }
  if (now >= next_ping_) send_heartbeat();
}

Duration Participant::between_signs_of_activity() const {
  if (active_ && active_->is_setting_up) return 0s;
  if (is_job_over_) return 250ms;
  return policy_.hang_timeout > 0s ? std::min<Duration>(1s, policy_.hang_timeout / 20) : 1s;
}

void Participant::send_heartbeat() {
  next_ping_ = now_ + policy_.heartbeat();
  send(message::Ping{.sent = uptime()});
}

bool Participant::is_time_up() { return policy_.recovery.time_limit > 0s && uptime() >= policy_.recovery.time_limit; }

// The leader sees to the limit, but not to what is still awaited once the job has succeeded.
void Participant::check_time_limit() {
  if (!is_job_over_ || !is_time_up()) return;
  const Outcome outcome = end_of_time(policy_);
  host_.run_out_of_time(outcome);
  stop_work(outcome);
}

void Participant::wait_for_leader() {
  if (outcome_) return;
  if (pending_loss_ && (is_time_up() || now_ >= join_deadline_)) {
    give_up(*pending_loss_);
  } else if (is_time_up()) {
    Outcome outcome = end_of_time(policy_);
    outcome.summary += ", while it waits for " + leader_name_;
    give_up(outcome);
  } else if (now_ >= join_deadline_) {
    give_up(
        about_leader(Kind::missing, cat(leader_name_, round_ ? " did not come back" : " never answered", " within ",
                                        duration_text(policy_.join_timeout), " (--join-timeout): ", last_obstacle_)));
  } else if (now_ >= next_notice_) {
    next_notice_ = now_ + notice_interval;
    const auto left = std::chrono::floor<std::chrono::seconds>(join_deadline_ - now_);
    host_.notice(Log::Level::info,
                 cat("waiting for ", leader_name_, " (", last_obstacle_, "); ", duration_text(left), " left"));
  }
}

void Participant::give_up(const Outcome& outcome) {
  if (!outcome_) outcome_ = as_final(policy_, outcome);
  released_ = true;
  stop_work(outcome);
  advance();
}

void Participant::result(const Outcome& outcome, std::vector<Pace> paces) {
  const bool is_left_to_finish = work_ == Work::stopping && stop_reason_ == StopReason::finished;
  if (!seated_ || !round_ || (work_ != Work::running && !is_left_to_finish)) return;
  if (is_lease_over()) return;  // That is what the workers have died of, and the next tick says so.
  if (active_) send(*active_);
  active_.reset();
  send(message::Result{*round_, outcome, std::move(paces)});
}

void Participant::contribute(const std::string& key, std::vector<int> parties, std::string bytes) {
  if (seated_ && round_) send(message::Contribute{*round_, key, std::move(parties), std::move(bytes)});
}

bool Participant::tell(const Message& message) {
  if (seated_) send(message);
  return seated_;
}

void Participant::active(message::Active sign) {
  if (active_ && active_->has_collective) sign.has_collective = true;
  if (active_ && !active_->is_setting_up) sign.is_setting_up = false;
  active_ = sign;
}

void Participant::signalled(const Outcome& outcome) {
  if (signal_) return;
  signal_ = outcome;
  if (outcome_) {
    tell(message::Leaving{outcome});
    stop_work(outcome);
    return;
  }
  if (!seated_) {
    give_up(pending_loss_.value_or(outcome));
    return;
  }
  send(message::Leaving{outcome});
  stop_work(outcome);
}

void Participant::set_up(const Outcome& outcome) {
  if (work_ != Work::running || is_lease_over()) return;
  if (outcome.failed()) tell(message::Unfit{outcome});
  owes_idle_ = true;
  stop_work(outcome);
}

void Participant::stopped() {
  work_ = Work::none;
  set_lease(lease_end_);
  if (signal_) tell(message::PeerGone{});
  advance();
}

void Participant::reported(const Outcome& loss) {
  report_ = Report::flushed;
  own_loss_ = loss;
  if (seated_) send(message::Done{is_report_of_failure_, loss});
  advance();
}

// The answer to this first heartbeat comes before any Start, so workers never run without a lease.
void Participant::handle(const message::Welcome& welcome) {
  seated_ = true;
  owes_idle_ = true;
  awaits_stop_ = false;
  pending_loss_.reset();
  host_.forget_suspension();
  lease_length_ = welcome.lease;
  send_heartbeat();
}

void Participant::handle(const message::Pong& pong) {
  if (pong.token != 0 || lease_length_ == 0s || is_job_over_) return;
  set_lease(pong.sent + lease_length_);
}

void Participant::handle(const message::Dropped& /*dropped*/) {
  disconnected("it has given up on this replica", Parting::presumed);
}

void Participant::handle(const message::Refused& refused) {
  give_up(Outcome::of(Kind::cannot_start, exit_status::bad_input,
                      cat(leader_name_, " refused this replica: ", refused.reason)));
}

void Participant::handle(const message::Notice& notice) {
  if (!is_echo()) host_.notice(notice.is_warning ? Log::Level::warning : Log::Level::info, notice.text);
}

void Participant::handle(const message::Start& start) {
  if (!take_up(*start.roster)) return;
  awaits_stop_ = true;
  // The message has waited through a suspension or a partition, so the job may be in a later attempt by now.
  if (is_lease_over()) {
    work_ = Work::none;
    send(message::Fenced{start.roster->round, loss_of_lease()});
    return;
  }
  set_lease(lease_end_);
  host_.start(start.roster);
}

void Participant::handle(const message::Reserve& reserve) {
  if (take_up(*reserve.roster)) host_.set_up_as_reserve(reserve.roster);
}

bool Participant::take_up(const Roster& roster) {
  if (work_ != Work::none || signal_ || outcome_) return false;
  round_ = roster.round;
  hello_.next_attempt = roster.round.attempt + 1;
  hello_.stage = roster.round.stage;
  hello_.restarts = roster.restarts;
  hello_.is_unfit = false;
  active_.reset();
  next_active_ = now_;
  work_ = Work::running;
  stop_reason_ = StopReason::finished;
  old_leaders_end_ = {};
  old_followers_end_ = {};
  return true;
}

void Participant::handle(const message::Gathered& gathered) {
  if (work_ != Work::none && gathered.round == round_) host_.gathered(gathered.key, *gathered.parts);
}

void Participant::handle(const message::AnswerLaunch& answer) {
  if (work_ == Work::running && answer.round == round_) host_.answered(answer);
}

void Participant::handle(const message::Stop& stop) {
  if (!std::exchange(awaits_stop_, false) && work_ == Work::none) return;
  owes_idle_ = true;
  if (stop.cause.failed() && !signal_ && !is_echo())
    host_.notice(stop.cause.kind == Kind::growth ? Log::Level::info : Log::Level::warning,
                 stop.cause.summary_with_error() + "; stopping this attempt to start another");
  stop_work(stop.cause);
}

void Participant::handle(const message::End& end) {
  // A replica that was signalled says so, even if the others went on to succeed.
  if (!outcome_) outcome_ = signal_ && !end.outcome.failed() ? *signal_ : end.outcome;
  leaders_outcome_ = end.outcome;
  const bool was_over = std::exchange(is_job_over_, true);
  next_active_ = now_;
  if (end.outcome.failed()) turn_into_failure(end.outcome);
  // Its own report was of a failure already.
  if (was_over && report_ == Report::flushed && is_report_of_failure_) send(message::Done{true, own_loss_});
  stop_work(end.outcome);
  set_lease(std::nullopt);
}

void Participant::handle(const message::Release& /*release*/) {
  if (!outcome_) outcome_ = signal_;
  released_ = outcome_.has_value();
}

// A replica that has only just been thawed may hear of anything before its next tick.
void Participant::stop_work(const Outcome& cause) {
  if (is_lease_over()) {
    fence(host_.own_suspension().value_or(cause));
  } else {
    stop_work(StopOrder::because_of(cause));
  }
}

void Participant::stop_work(const StopOrder& order) {
  if (work_ == Work::none || (work_ == Work::stopping && !overrules(order.reason, stop_reason_))) return;
  work_ = Work::stopping;
  stop_reason_ = order.reason;
  host_.stop(order);
}

void Participant::turn_into_failure(const Outcome& loss) {
  if (!outcome_->failed()) outcome_ = loss;
}

void Participant::advance() {
  if (work_ != Work::none) return;
  if (!outcome_) {
    if (!seated_ || signal_ || !owes_idle_) return;
    owes_idle_ = false;
    send(message::Idle{host_.reserve_ports(hello_.terms.ports_needed(hello_.offer))});
    return;
  }
  // The leader has not made its loss the job's, so it is its own.
  if (report_ == Report::flushed && released_ && own_loss_.failed()) turn_into_failure(own_loss_);
  const bool is_report_outdated = report_ == Report::flushed && outcome_->failed() && !is_report_of_failure_;
  if (report_ == Report::none || is_report_outdated) {
    report_ = Report::flushing;
    is_report_of_failure_ = outcome_->failed();
    host_.report(*outcome_);
  } else if (report_ == Report::flushed && released_) {
    report_ = Report::exited;
    host_.exit(*outcome_);
  }
}

}  // namespace muster
