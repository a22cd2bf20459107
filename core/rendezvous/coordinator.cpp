#include "rendezvous/coordinator.hpp"

#include "rendezvous/versions.hpp"

namespace muster {
namespace {

using Kind = Outcome::Kind;
using namespace message;

constexpr Duration wait_for_culprit = 2s;  // A Python process can take this long to die after closing its sockets.
constexpr Duration wait_for_servers = 1s;  // Those that end by themselves are not cut off in their last line.
constexpr Duration wait_for_flush = 10s;
constexpr Duration wait_for_exits = 2s;
constexpr Duration wait_for_holder = 5s;
constexpr Replica the_leader{};

Outcome about(const Seat& seat, Kind kind, int status, const std::string& what) {
  Outcome outcome = Outcome::of(kind, status, cat(seat.name(), ' ', what));
  outcome.replica = seat.replica().name();
  outcome.host = seat.hello.host;
  if (seat.replica().is_trainer()) outcome.node = seat.hello.member.node;
  return outcome;
}

}  // namespace

Coordinator::Coordinator(Links& links, const Terms& terms, const Policy& policy)
    : links_(links),
      policy_(policy),
      seating_(terms),
      gathers_(terms.trainers),
      deadline_(policy.join_timeout),
      patience_(policy.join_timeout),
      next_notice_(first_notice) {}

void Coordinator::received(LinkId link, const Message& message) {
  if (phase_ == Phase::over) return;
  if (Seat* seat = seating_.find(link)) {
    seat->heard = now_;
    std::visit([&](const auto& content) { handle(*seat, content); }, message);
  } else if (const auto* hello = std::get_if<Hello>(&message)) {
    admit(link, *hello);
  }
  advance();
}

void Coordinator::closed(LinkId link, const std::string& reason) {
  if (phase_ == Phase::over) return;
  if (const Seat* seat = seating_.find(link)) {
    lose(seat->replica(), reason);
  } else {
    for (auto& [replica, held] : seating_.all()) {
      if (held.rival && held.rival->link == link) held.rival.reset();
    }
  }
  advance();
}

void Coordinator::tick(Time now) {
  now_ = now;
  check_seats();
  if (phase_ == Phase::gathering && now >= deadline_) {
    end(Outcome::of(Kind::missing, exit_status::unavailable,
                    cat(seating_.missing(), roster_ ? " did not come back" : " never joined", " within ",
                        duration_text(patience_), " (--join-timeout)")));
  } else if (phase_ == Phase::gathering && now >= next_notice_) {
    next_notice_ = now + notice_interval;
    broadcast(
        Notice{cat("waiting for ", seating_.missing(), "; ", duration_text((deadline_ - now) / 1s * 1s), " left")});
  } else if (phase_ == Phase::running && verdict_ && now >= deadline_) {
    conclude(Outcome(*verdict_));
  } else if (phase_ == Phase::running && policy_.hang_timeout > 0s && now - last_activity_ > policy_.hang_timeout) {
    conclude(Outcome::of(
        Kind::hang, exit_status::hung,
        cat("no worker showed output or metrics for ", duration_text(policy_.hang_timeout), " (--hang-timeout)")));
  }
  advance();
}

void Coordinator::admit(LinkId link, const Hello& hello) {
  if (const std::string reason = seating_.stranger(hello); !reason.empty()) return refuse(link, reason);
  const Replica replica = hello.member.replica;
  Seat* holder = seating_.find(replica);
  if (const std::string reason = seating_.disagreement(hello); !reason.empty()) {
    refuse(link, reason);
    // It was the one for that seat, so waiting for another is pointless.
    const bool needed = holder == nullptr && seating_.awaits(replica);
    if (needed && phase_ == Phase::gathering && !roster_) end(Outcome::of(Kind::setup, exit_status::bad_input, reason));
    return;
  }
  if (holder != nullptr && holder->hello.incarnation != hello.incarnation) {
    if (holder->rival || replica.is_leader()) return refuse(link, cat("there already is a ", holder->name()));
    holder->rival = {link, hello, now_ + std::min(wait_for_holder, policy_.peer_timeout / 2)};
    return links_.send(holder->link, Ping{link});
  }
  if (holder != nullptr) {
    if (const auto rival = std::exchange(holder->rival, std::nullopt))
      refuse(rival->link, "there already is a " + holder->name());
    lose(replica, "it connected anew");
  }

  seating_.take(link, hello, now_);
  links_.send(link, Welcome{});
  if (phase_ == Phase::gathering && seating_.awaits(replica)) {
    if (hello.next_attempt > round_.attempt && (!roster_ || round_.stage == 0)) round_ = {hello.next_attempt, 0};
    restarts_ = std::max(restarts_, hello.restarts);
    if (!roster_ && hello.patience < deadline_ - now_) {
      deadline_ = now_ + std::max(hello.patience, 0ms);
      patience_ = std::min(patience_, std::chrono::ceil<std::chrono::seconds>(deadline_) + 0ms);
    }
  }
  if (phase_ >= Phase::ending) {
    links_.send(link, End{outcome_});
    ++unfinished_;
  }
  if (phase_ == Phase::releasing) links_.send(link, Release{});
}

void Coordinator::refuse(LinkId link, const std::string& reason) {
  links_.send(link, Refused{reason});
  links_.close(link);
  if (const Seat* own = seating_.find(the_leader)) links_.send(own->link, Notice{"refused a replica: " + reason});
}

void Coordinator::lose(Replica replica, const std::string& reason) {
  const Seat seat = seating_.vacate(replica);
  links_.close(seat.link);
  const Outcome lost = about(seat, Kind::lost, exit_status::unavailable, "was lost: " + reason);
  if (phase_ >= Phase::ending) {
    if (!seat.finished) --unfinished_;
  } else if (!seating_.awaits(replica) || !roster_) {
    if (!seat.leaving) broadcast(Notice{lost.summary});
  } else if (!policy_.replicas_return) {
    end(lost);
  } else {
    end_attempt(lost);
  }
  if (seat.rival) admit(seat.rival->link, seat.rival->hello);
}

void Coordinator::check_seats() {
  if (now_ >= next_ping_) {
    next_ping_ = now_ + policy_.heartbeat();
    broadcast(Ping{});
  }
  std::vector<std::pair<Replica, std::string>> silent;
  for (const auto& [replica, seat] : seating_.all()) {
    if (seat.rival && now_ >= seat.rival->deadline) {
      silent.emplace_back(replica, "it did not answer when another process took its place");
    } else if (now_ - seat.heard > policy_.peer_timeout && !replica.is_leader()) {
      silent.emplace_back(replica, cat("no heartbeat for ", duration_text(policy_.peer_timeout), " (--peer-timeout)"));
    }
  }
  for (const auto& [replica, reason] : silent) lose(replica, reason);
}

void Coordinator::handle(Seat& seat, const Idle& idle) {
  const auto is_port = [](int port) { return port > 0 && port <= max_port; };
  if (std::ssize(idle.ports) != seat.hello.member.ports_needed() || !std::ranges::all_of(idle.ports, is_port)) return;
  seat.hello.member.ports = idle.ports;
  if (phase_ == Phase::gathering) seating_.set_idle(seat, !seat.leaving);
  if (phase_ == Phase::running && !seating_.awaits(seat.replica())) links_.send(seat.link, Start{roster_});
}

void Coordinator::handle(Seat& seat, const Result& result) {
  if (!in_round(result.round)) return;
  if (!result.outcome.failed()) return finish(seat);
  if (!seating_.awaits(seat.replica()))
    return broadcast(Notice{result.outcome.summary + "; the job goes on without it"});
  suspect(result.outcome);
}

void Coordinator::handle(Seat& seat, const Leaving& leaving) {
  if (phase_ >= Phase::ending) return;
  const bool matters = seating_.awaits(seat.replica()) && (roster_ || seat.replica().is_leader());
  if (matters && !policy_.replicas_return) return end(leaving.outcome);
  // It keeps its seat until it has gone: its workers may need an all-gather in order to save.
  seat.leaving = true;
  seating_.set_idle(seat, false);
  if (matters) end_attempt(leaving.outcome);
  links_.send(seat.link, Release{});
}

// Also while the round is being stopped. MPI_Finalize, for one, needs an all-gather.
void Coordinator::handle(Seat& seat, const Contribute& contribution) {
  if (!roster_ || contribution.round != roster_->round || !seat.replica().is_trainer()) return;
  const auto parts = gathers_.add(seat.replica().index, contribution);
  if (!parts) return;
  Strings ordered;
  for (const auto& [trainer, bytes] : *parts) ordered.push_back(bytes);
  const Message gathered =
      Gathered{contribution.round, contribution.key, std::make_shared<const Strings>(std::move(ordered))};
  for (const auto& [trainer, bytes] : *parts) {
    if (const Seat* party = seating_.find(Replica{Role::trainer, trainer})) links_.send(party->link, gathered);
  }
}

void Coordinator::handle(Seat& /*seat*/, const Active& /*active*/) { last_activity_ = now_; }

void Coordinator::handle(Seat& seat, const Done& /*done*/) {
  if (phase_ >= Phase::ending && !std::exchange(seat.finished, true)) --unfinished_;
}

void Coordinator::handle(Seat& seat, const Ping& ping) { links_.send(seat.link, Pong{ping.token}); }

void Coordinator::handle(Seat& seat, const Pong& pong) {
  if (pong.token == roll_call_ && phase_ == Phase::running && verdict_ && --unanswered_ == 0)
    return conclude(Outcome(*verdict_));
  if (!seat.rival || seat.rival->link != pong.token || seat.leaving) return;
  seat.rival.reset();
  refuse(pong.token, cat("there already is a ", seat.name(), ", and it is alive"));
}

void Coordinator::start() {
  Roster roster;
  try {
    roster = seating_.roster();
  } catch (const Error& error) {
    return end(Outcome::of(Kind::setup, error.status(), error.what()));
  }
  const VersionDifferences differences = compare_versions(seating_);
  if (!differences.fatal.empty()) return end(Outcome::of(Kind::setup, exit_status::bad_input, differences.fatal));
  for (const std::string& text : roster_ ? Strings{} : differences.warnings) broadcast(Notice{"warning: " + text});
  roster.round = round_;
  roster.restarts = restarts_;
  roster_ = std::make_shared<const Roster>(std::move(roster));
  phase_ = Phase::running;
  gathers_ = Gathers(seating_.terms().trainers);
  unfinished_ = seating_.terms().trainers + seating_.terms().servers;
  last_activity_ = now_;
  const Message start = Start{roster_};
  for (auto& [replica, seat] : seating_.all()) {
    if (seat.idle) links_.send(seat.link, start);
    seating_.set_idle(seat, false);
    seat.finished = false;
  }
}

void Coordinator::finish(Seat& seat) {
  if (!seating_.awaits(seat.replica()) || std::exchange(seat.finished, true)) return;
  if (seat.replica().is_trainer()) gathers_.retire(seat.replica().index);
  if (--unfinished_ == 0) return conclude({});
  if (seat.replica().role == Role::ps && !verdict_) {
    // Unless the leader is about to finish too.
    Outcome early = about(seat, Kind::worker, exit_status::failure, "exited with status 0 before the work was done");
    early.follow_on = true;
    suspect(early);
  } else if (policy_.leader_decides && seat.replica().is_leader() && (!verdict_ || verdict_->follow_on)) {
    verdict_ = Outcome{};
    deadline_ = now_ + wait_for_servers;
  }
}

void Coordinator::suspect(const Outcome& outcome) {
  if (verdict_ && !verdict_->failed()) {
    broadcast(Notice{outcome.summary + ", but the leader's work was done already"});
    return conclude({});
  }
  if (verdict_ && (outcome.follow_on || !verdict_->follow_on)) return;
  verdict_ = outcome;
  deadline_ = now_ + wait_for_culprit;
  if (outcome.follow_on) return;
  // A roll call: if a replica has just been killed, that is the cause, whatever its peers' workers say.
  unanswered_ = 0;
  ++roll_call_;
  for (const auto& [replica, seat] : seating_.all()) {
    if (!seating_.awaits(replica)) continue;
    links_.send(seat.link, Ping{roll_call_});
    ++unanswered_;
  }
}

void Coordinator::conclude(const Outcome& outcome) {
  if (!outcome.failed() && round_.stage + 1 < seating_.terms().stages) {
    gather_again(outcome, {round_.attempt, round_.stage + 1});
  } else if (outcome.failed() && outcome.kind != Kind::setup && !outcome.permanent &&
             restarts_ < policy_.max_restarts) {
    ++restarts_;
    gather_again(outcome, {round_.attempt + 1, 0});
  } else {
    end(outcome);
  }
}

// Without using up a restart. Between two attempts there is none to end.
void Coordinator::end_attempt(const Outcome& cause) {
  if (phase_ == Phase::running || round_.stage > 0) gather_again(cause, {round_.attempt + 1, 0});
}

void Coordinator::gather_again(const Outcome& cause, Round next) {
  if (phase_ == Phase::running) broadcast(Stop{cause});
  phase_ = Phase::gathering;
  round_ = next;
  verdict_.reset();
  ++roll_call_;
  patience_ = policy_.join_timeout;
  // Only a signalled replica and its peers' workers may take the whole grace period to go.
  deadline_ = now_ + patience_ + (cause.kind == Kind::lost ? 0s : policy_.grace);
  next_notice_ = now_ + first_notice;
}

void Coordinator::end(const Outcome& outcome) {
  phase_ = Phase::ending;
  outcome_ = outcome;
  deadline_ = now_ + policy_.grace + wait_for_flush;
  unfinished_ = static_cast<int>(seating_.all().size());
  for (auto& [replica, seat] : seating_.all()) seat.finished = false;
  broadcast(End{outcome});
}

void Coordinator::release() {
  phase_ = Phase::releasing;
  deadline_ = now_ + wait_for_exits;
  for (const auto& [replica, seat] : seating_.all()) {
    if (!replica.is_leader()) links_.send(seat.link, Release{});
  }
}

void Coordinator::advance() {
  if (phase_ == Phase::gathering && seating_.all_idle()) start();
  if (const auto deserter = phase_ == Phase::running ? gathers_.deserter() : std::nullopt; deserter && !verdict_) {
    conclude(about(*seating_.find(Replica{Role::trainer, *deserter}), Kind::worker, exit_status::failure,
                   "has finished, but other ranks still wait for it; every rank must call MPI_Init and MPI_Finalize"));
  }
  if (phase_ == Phase::ending && (unfinished_ == 0 || now_ >= deadline_)) release();
  // The leader goes last, since on some platforms its exit ends the others.
  if (phase_ == Phase::releasing && (seating_.all().size() <= 1 || now_ >= deadline_)) {
    phase_ = Phase::over;
    if (const Seat* own = seating_.find(the_leader)) links_.send(own->link, Release{});
  }
}

void Coordinator::broadcast(const Message& message) {
  for (const auto& [replica, seat] : seating_.all()) links_.send(seat.link, message);
}

}  // namespace muster
