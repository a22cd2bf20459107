#include "rendezvous/participant.hpp"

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
  hello_.age = now_;
  send(hello_);
}

void Participant::disconnected(const std::string& reason, bool may_be_cut_off) {
  const bool was_in_a_round = seated_ && round_;
  seated_ = false;
  connected_ = false;
  last_obstacle_ = reason;
  log_.debug("the connection to the leader has ended: ", reason);
  if (outcome_ || signal_) {
    give_up(outcome_ ? *outcome_ : *signal_);
    return;
  }
  if (was_in_a_round) {
    Outcome lost = about_leader(Kind::lost, cat(leader_name_, " was lost: ", reason));
    if (may_be_cut_off) {
      lost = Outcome::of(Kind::lost, exit_status::unavailable,
                         cat(hello_.offer.replica.name(), " on ", hello_.host, " cannot reach ", leader_name_, ": ",
                             reason, "; either this node is cut off, or that one is cut off or down"));
    }
    const std::optional<Outcome> suspension = host_.own_suspension();
    lost = suspension.value_or(lost);
    if (!policy_.replicas_return && !policy_.is_elastic()) {
      give_up(lost);
      return;
    }
    // Either the platform will start the leader again, or the job may have gone on without this replica.
    Duration patience = policy_.join_timeout;
    if (!policy_.replicas_return) {
      pending_loss_ = lost;
      patience = std::min(patience, peer_timeouts_to_redial * policy_.peer_timeout);
      if (!may_be_cut_off) patience = suspension ? policy_.peer_timeout : time_to_redial;
    }
    join_deadline_ = now_ + patience;
    next_notice_ = now_ + first_notice;
    stop_work(lost);
  }
  link_.redial();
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
  if (connected_ && !released_ && !is_leader() && now - heard_ > policy_.peer_timeout) {
    disconnected(cat("no heartbeat for ", duration_text(policy_.peer_timeout), " (--peer-timeout)"),
                 link_.is_unacknowledged());
  }
  if (!seated_) {
    wait_for_leader();
    return;
  }
  if (active_ && now >= next_active_) {
    const Duration interval = policy_.hang_timeout > 0s ? std::min<Duration>(1s, policy_.hang_timeout / 20) : 1s;
    next_active_ = now + (active_->is_setting_up ? 0s : interval);
    send(*active_);
    active_.reset();
  }
  if (now >= next_ping_) {
    next_ping_ = now + policy_.heartbeat();
    send(message::Ping{});
  }
}

void Participant::wait_for_leader() {
  if (outcome_) return;
  const Duration time_limit = policy_.recovery.time_limit;
  const bool is_time_up = time_limit > 0s && now_ >= time_limit;
  if (pending_loss_ && (is_time_up || now_ >= join_deadline_)) {
    give_up(*pending_loss_);
  } else if (is_time_up) {
    give_up(Outcome::of(Kind::signal, exit_status::hung,
                        cat(time_limit_text(policy_), ", while it waits for ", leader_name_)));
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
  if (!outcome_) outcome_ = outcome;
  released_ = true;
  stop_work(outcome);
  advance();
}

void Participant::result(const Outcome& outcome, std::vector<Pace> paces) {
  if (!seated_ || !round_ || work_ != Work::running) return;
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

void Participant::signalled(const Outcome& outcome) {
  if (signal_) return;
  signal_ = outcome;
  if (outcome_) {
    tell(message::Leaving{outcome});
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
  if (work_ != Work::running) return;
  if (outcome.failed()) {
    tell(message::Unfit{outcome});
  } else {
    owes_idle_ = true;
  }
  stop_work(outcome);
}

void Participant::stopped() {
  work_ = Work::none;
  advance();
}

void Participant::reported() {
  report_ = Report::flushed;
  if (seated_) send(message::Done{});
  advance();
}

void Participant::handle(const message::Welcome& /*welcome*/) {
  seated_ = true;
  owes_idle_ = true;
  pending_loss_.reset();
}

void Participant::handle(const message::Refused& refused) {
  give_up(
      Outcome::of(Kind::setup, exit_status::bad_input, cat(leader_name_, " refused this replica: ", refused.reason)));
}

void Participant::handle(const message::Notice& notice) {
  host_.notice(notice.is_warning ? Log::Level::warning : Log::Level::info, notice.text);
}

void Participant::handle(const message::Start& start) {
  if (take_up(*start.roster)) host_.start(start.roster);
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
  active_.reset();
  next_active_ = now_;
  work_ = Work::running;
  return true;
}

void Participant::handle(const message::Gathered& gathered) {
  if (work_ != Work::none && gathered.round == round_) host_.gathered(gathered.key, *gathered.parts);
}

void Participant::handle(const message::AnswerLaunch& answer) {
  if (work_ == Work::running && answer.round == round_) host_.answered(answer);
}

void Participant::handle(const message::Stop& stop) {
  // One that has said Idle and was not started still holds its ports, but the leader has forgotten them.
  owes_idle_ = true;
  if (stop.cause.failed() && !signal_)
    host_.notice(Log::Level::info, stop.cause.summary + "; stopping this attempt to start another");
  stop_work(stop.cause);
}

void Participant::handle(const message::End& end) {
  // A replica that was signalled says so, even if the others went on to succeed.
  if (!outcome_) outcome_ = signal_ && !end.outcome.failed() ? *signal_ : end.outcome;
  stop_work(end.outcome);
}

void Participant::handle(const message::Release& /*release*/) {
  if (!outcome_) outcome_ = signal_;
  released_ = outcome_.has_value();
}

void Participant::stop_work(const Outcome& cause) {
  if (work_ != Work::running) return;
  work_ = Work::stopping;
  host_.stop(cause);
}

void Participant::advance() {
  if (work_ != Work::none) return;
  if (!outcome_) {
    if (!seated_ || signal_ || !owes_idle_) return;
    owes_idle_ = false;
    send(message::Idle{host_.reserve_ports(hello_.terms.ports_needed(hello_.offer))});
  } else if (report_ == Report::none) {
    report_ = Report::flushing;
    host_.report(*outcome_);
  } else if (report_ == Report::flushed && released_) {
    report_ = Report::exited;
    host_.exit(*outcome_);
  }
}

}  // namespace muster
