#include "rendezvous/coordinator.hpp"

#include "base/format.hpp"

namespace muster {
namespace {

using Kind = Outcome::Kind;
using namespace message;

constexpr Duration wait_for_culprit = 2s;  // A Python process can take this long to die after closing its sockets.
constexpr Duration wait_for_servers = 1s;  // Those that end by themselves are not cut off in their last line.
constexpr Duration wait_for_flush = 10s;
constexpr Duration time_of_a_plain_end = 500ms;  // Of a replica that has nothing left to wait for.
constexpr Duration wait_for_exits = 2s;
constexpr Duration wait_for_backlog = 1s;  // For the messages of a replica that has connected again.

}  // namespace

Coordinator::Coordinator(Links& links, const Terms& terms, const Policy& policy, const Log& log)
    : links_(links),
      policy_(policy),
      log_(log),
      seating_(terms),
      quorum_(policy),
      gathers_(terms.trainers),
      deadline_(policy.join_timeout),
      join_timeout_(policy.join_timeout),
      next_notice_(first_notice) {
  if (policy.recovery.time_limit > 0s) end_of_time_ = policy.recovery.time_limit;
}

void Coordinator::received(LinkId link, const Message& message) {
  if (phase_ == Phase::over) return;
  Seat* seat = seating_.find(link);
  if (log_.shows(Log::Level::debug) && !is_heartbeat(message))
    log_.debug("leader: ", describe(message), " from ", seat == nullptr ? "a newcomer" : seat->name());
  if (seat != nullptr) {
    seat->heard = now_;
    std::visit([&](const auto& content) { handle(*seat, content); }, message);
  } else if (const auto* hello = std::get_if<Hello>(&message)) {
    admit(link, *hello);
  }
  if (!is_heartbeat(message)) advance();
}

void Coordinator::heard_from(LinkId link) {
  if (Seat* seat = seating_.find(link)) seat->heard = now_;
}

void Coordinator::closed(LinkId link, const std::string& reason, Parting parting) {
  if (phase_ == Phase::over) return;
  if (const Seat* seat = seating_.find(link)) {
    lose(seat->replica(), reason, parting);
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
  surveys_.tick(now);
  check_time_limit();
  check_phase();
  advance();
}

void Coordinator::check_gathering() {
  start_if_ready();
  if (phase_ != Phase::gathering) return;
  if (now_ >= deadline_ && !may_have_earlier_workers()) {
    const char* verb = roster_ ? " did not come back" : " never joined";
    end(Outcome::of(Kind::missing, exit_status::unavailable,
                    cat(seating_.missing(), verb, " within ", duration_text(join_timeout_), " (--join-timeout)")));
  } else if (now_ >= next_notice_ && now_ < deadline_ && !seating_.all_idle()) {
    next_notice_ = now_ + notice_interval;
    const std::optional<Time> last_call = quorum_.end_of_last_call();
    const bool is_last_call = last_call && *last_call > now_ && *last_call < deadline_;
    const auto left = std::chrono::floor<std::chrono::seconds>((is_last_call ? *last_call : deadline_) - now_);
    broadcast(Notice{cat("waiting for ", seating_.missing(), "; ", duration_text(left), " left",
                         is_last_call ? " (--last-call)" : "")});
  } else if (now_ >= next_notice_ && now_ < end_of_stale_workers()) {
    next_notice_ = now_ + notice_interval;
    const auto left = std::chrono::ceil<std::chrono::seconds>(end_of_stale_workers() - now_);
    broadcast(Notice{cat("waiting ", duration_text(left), ", since an earlier attempt's workers may still be saving")});
  }
}

void Coordinator::check_phase() {
  if (phase_ == Phase::gathering) {
    check_gathering();
  } else if (phase_ == Phase::running && has_broken_link()) {
    // That replica may be dead, or have progress or a failure to tell of, so nothing is judged without it.
    watch_.last_progress = now_;
    deadline_ = std::max(deadline_, now_ + wait_for_backlog);
  } else if (phase_ == Phase::running && verdict_ && verdict_->failed() && now_ >= deadline_) {
    settle_verdict();
  } else if (phase_ == Phase::running && !verdict_) {
    check_silence();
    grow_if_due();
  }
}

void Coordinator::handle(Seat& seat, const Idle& idle) {
  const auto is_port = [](int port) { return port > 0 && port <= max_port; };
  const bool has_enough = std::ssize(idle.ports) == seating_.terms().ports_needed(seat.hello.offer);
  if (!has_enough || !std::ranges::all_of(idle.ports, is_port)) return;
  seat.hello.offer.ports = idle.ports;
  seat.has_workers = false;
  // One that nobody waits for, such as an evaluator, joins whichever round is running.
  const bool is_wanted = !seat.replica().is_trainer() && !seating_.awaits(seat.replica()) && !seat.is_winding_down;
  if (phase_ == Phase::running && is_wanted && !seat.leaving) {
    seat.has_workers = true;
    send({seat.link}, Start{roster_});
    return;
  }
  seating_.set_idle(seat, !seat.leaving);
  if (phase_ == Phase::running && seat.is_waiting()) brief_reserves();
}

void Coordinator::handle(Seat& seat, const Result& result) {
  if (!in_round(result.round) || seat.is_waiting()) return;
  if (!result.outcome.failed()) {
    if (seat.replica().is_trainer() && !seat.finished)
      watch_.paces.insert(watch_.paces.end(), result.paces.begin(), result.paces.end());
    finish(seat);
  } else if (seating_.awaits(seat.replica())) {
    if (!drop_if_unfit(seat, result.outcome)) weigh_failure(seat, result.outcome);
  } else {
    warn(result.outcome.summary + "; the job goes on, and fails when the trainers have finished");
    if (!evaluators_failure_) evaluators_failure_ = result;
  }
}

// It is alive after all, as when the whole job was suspended, but its workers are not.
void Coordinator::handle(Seat& seat, const Fenced& fenced) {
  if (!in_round(fenced.round) || seat.is_waiting() || seat.finished) return;
  if (seat.is_member() && !is_work_done()) {
    end_attempt(fenced.cause);
  } else {
    send({seat.link}, Stop{fenced.cause});
  }
}

void Coordinator::handle(Seat& seat, const Leaving& leaving) {
  if (phase_ >= Phase::ending) {
    is_hurried_ = true;
    return;
  }
  // It keeps its seat until it has gone: its workers may need an all-gather in order to save.
  seat.leaving = true;
  seating_.set_idle(seat, false);
  const bool matters = seating_.awaits(seat.replica()) && (roster_ || seat.replica().is_leader());
  if (matters) do_without(seat, leaving.outcome);
  if (phase_ < Phase::ending) send({seat.link}, Release{});
}

// This is served while the round is being stopped too, since MPI_Finalize needs an all-gather.
void Coordinator::handle(Seat& seat, const Contribute& contribution) {
  if (!roster_ || contribution.round != roster_->round || !seat.replica().is_trainer() || seat.is_waiting()) return;
  const auto parts = gathers_.add(seat.replica().index, contribution);
  if (!parts) return;
  Strings ordered;
  std::vector<LinkId> parties;
  for (const auto& [trainer, bytes] : *parts) {
    ordered.push_back(bytes);
    if (const Seat* party = seating_.find(Replica{Role::trainer, trainer})) parties.push_back(party->link);
  }
  send(parties, Gathered{contribution.round, contribution.key, std::make_shared<const Strings>(std::move(ordered))});
}

void Coordinator::handle(Seat& seat, const AskLaunch& launch) {
  if (in_round(launch.round) && seat.replica().is_trainer() && seat.is_member())
    launchers_->ask(seat.replica(), launch, now_);
}

void Coordinator::handle(Seat& /*seat*/, const JoinedWorld& joined) {
  if (in_round(joined.round)) launchers_->joined_world(joined.count);
}

void Coordinator::handle(Seat& seat, const Active& active) {
  if (phase_ == Phase::running) note_progress(seat, active);
  // It has a deadline of its own for that.
  if (phase_ == Phase::gathering && seat.duty == Duty::reserve && active.is_setting_up && !quorum_.end_of_last_call())
    deadline_ = std::max(deadline_, now_ + policy_.join_timeout);
  // Its last output is still on its way to a slow reader, and the leader's exit might end its container.
  if (phase_ == Phase::ending && !is_hurried_) deadline_ = std::max(deadline_, now_ + wait_for_flush);
  if (phase_ == Phase::ending && now_ - ended_at_ >= time_of_a_plain_end) seat.has_late_work = true;
}

void Coordinator::handle(Seat& seat, const Done& done) {
  if (phase_ < Phase::ending || seat.finished) return;
  if (outcome_.failed() && !done.is_of_failure) return;  // It is about to hear of the loss, and to report again.
  if (done.loss.failed() && !late_loss_) late_loss_ = done.loss;
  seat.finished = true;
  --unfinished_;
}

void Coordinator::handle(Seat& seat, const Ping& ping) { send({seat.link}, Pong{ping.token, ping.sent}); }

void Coordinator::handle(Seat& seat, const Pong& pong) {
  if (pong.token == roll_call_ && phase_ == Phase::running && verdict_) {
    --unanswered_;
    if (unanswered_ == 0) conclude(*verdict_);
  } else if (seat.rival && seat.rival->link == pong.token && !seat.leaving) {
    seat.rival.reset();
    refuse(pong.token, Refusal::of_taken_seat(seat.replica()));
  }
}

void Coordinator::handle(Seat& seat, const MetricBatch& batch) {
  const Seat* own = seating_.find(Replica{});
  if (own != nullptr && batch.sender == seat.replica()) send({own->link}, batch);
}

void Coordinator::handle(Seat& seat, const MetricReceipt& receipt) {
  const Seat* sender = seating_.find(receipt.sender);
  if (sender != nullptr && seat.replica().is_leader()) send({sender->link}, receipt);
}

void Coordinator::finish(Seat& seat) {
  if (!seating_.awaits(seat.replica()) || seat.finished) return;
  seat.finished = true;
  --unfinished_;
  record({.kind = JobEvent::Kind::finish, .replica = seat.replica().name()});
  if (seat.replica().is_trainer()) {
    gathers_.retire(seat.replica().index);
    launchers_->finished(seat.replica());
  }

  if (unfinished_ == 0) {
    name_straggler();
    conclude({});
  } else if (seat.replica().role == Role::ps && !verdict_) {
    // It counts as a victim, so that the leader's success can still overrule it.
    Outcome early = seat.outcome(Kind::worker, exit_status::failure, "exited with status 0 before the work was done");
    early.is_victim = true;
    suspect(early);
  } else if (policy_.leader_decides && seat.replica().is_leader()) {
    const bool has_failure = watch_.has_trainer_failed || (verdict_ && !verdict_->is_victim);
    if (has_failure) return;
    log_.debug("leader: its own workers have succeeded, and they decide the stage");
    const bool has_erred = verdict_ && verdict_->error.loss != PeerLoss::none;
    if (has_erred) broadcast(Notice{verdict_->summary + ", but the leader's work has succeeded"});
    verdict_ = Outcome{};
    deadline_ = now_ + wait_for_servers;
  }
}

void Coordinator::settle_launchers() {
  const LaunchMatcher::Decisions decisions = launchers_->decide(now_);
  if (decisions.failure) {
    conclude(*decisions.failure);
    return;
  }
  for (const Notice& notice : decisions.notices) broadcast(notice);
  for (const auto& [trainer, answer] : decisions.answers) {
    if (const Seat* seat = seating_.find(trainer)) send({seat->link}, answer);
  }
}

// Servers and a driver's services may fall over as the leader's worker ends, and its success excuses that. It does not
// excuse a trainer, unless that one has only lost its peers after the work was done.
void Coordinator::weigh_failure(const Seat& seat, const Outcome& outcome) {
  const bool is_trainer = seating_.terms().servers > 0 && seat.replica().is_trainer();
  const bool has_lost_peers = outcome.error.loss == PeerLoss::peer || outcome.error.loss == PeerLoss::timeout;
  if (is_trainer && !(is_work_done() && has_lost_peers)) {
    watch_.has_trainer_failed = true;
    if (is_work_done()) verdict_.reset();
  }
  suspect(outcome);
}

// Blame. When one rank dies, its peers fail moments later, and their reports may well arrive first. So a failure only
// becomes the verdict, which stands unless something better comes by the deadline:
//
//   a victim's ("connection reset")    waits the whole time for a failure that is not a victim's, and for a look at the
//                                      workers that still run
//   any other worker's                 waits for a roll call, since a replica that was just killed is the real cause
//
// Say that rank 3 runs out of memory. Rank 0 reports a reset connection, and becomes the verdict. Rank 3's report
// replaces it, every replica answers the roll call, and the round ends naming rank 3.
void Coordinator::suspect(const Outcome& outcome) {
  if (is_work_done()) {
    broadcast(Notice{outcome.summary + ", but the leader's work was done already"});
    conclude({});
    return;
  }
  // A broken connection that was not the framework's, such as a download's, may be what broke the others.
  if (verdict_ && verdict_->error.loss == PeerLoss::peer && outcome.error.loss == PeerLoss::connection)
    verdict_ = outcome;
  const bool is_better = !verdict_ || (verdict_->is_victim && !outcome.is_victim);
  if (!is_better) return;
  log_.debug("leader: ", outcome.is_victim ? "waiting for a better cause than: " : "calling the roll before blaming: ",
             outcome.summary);
  verdict_ = outcome;
  deadline_ = now_ + wait_for_culprit;
  if (!outcome.is_victim) {
    call_the_roll();
  } else if (outcome.error.loss == PeerLoss::timeout) {
    look_behind_victim();
  }
}

void Coordinator::call_the_roll() {
  std::vector<LinkId> awaited;
  for (const auto& [replica, seat] : seating_.all()) {
    if (seat.is_member()) awaited.push_back(seat.link);
  }
  ++roll_call_;
  unanswered_ = static_cast<int>(awaited.size());
  send(awaited, Ping{roll_call_});
}

// A job ends in two steps, because on some platforms the first replica to exit gets the others killed. End has every
// replica stop its workers, report and flush. Only when all have said Done does Release let them exit.
void Coordinator::end(const Outcome& outcome) {
  log_.debug("leader: ending the job with ", outcome.text());
  record({.kind = JobEvent::Kind::end, .outcome = outcome});
  phase_ = Phase::ending;
  outcome_ = outcome;
  ended_at_ = now_;
  is_hurried_ = is_hurried_ || outcome.kind == Kind::signal;
  deadline_ = now_ + policy_.grace + wait_for_flush;
  unfinished_ = static_cast<int>(seating_.all().size());
  for (auto& [replica, seat] : seating_.all()) seat.finished = false;
  broadcast(End{outcome});
}

void Coordinator::release() {
  log_.debug("leader: releasing the others; ", unfinished_, " have not said Done");
  phase_ = Phase::releasing;
  deadline_ = now_ + wait_for_exits;
  std::vector<LinkId> others;
  for (const auto& [replica, seat] : seating_.all()) {
    if (!replica.is_leader()) others.push_back(seat.link);
  }
  send(others, Release{});
}

// Takes every step that the last event has made possible.
void Coordinator::advance() {
  if (phase_ == Phase::gathering) start_if_ready();
  if (phase_ == Phase::running && !verdict_) settle_launchers();
  if (phase_ == Phase::running && !verdict_) {
    if (const auto deserter = gathers_.deserter()) {
      const char* what =
          "has finished, but other ranks still wait for it; every rank must call MPI_Init and MPI_Finalize";
      conclude(seat_in_round({Role::trainer, *deserter}).outcome(Kind::worker, exit_status::failure, what));
    }
  }
  if (phase_ == Phase::running && is_work_done() && now_ >= deadline_) conclude({});
  if (phase_ == Phase::ending && unfinished_ == 0 && late_loss_ && !outcome_.failed()) end(*late_loss_);
  if (phase_ == Phase::ending && (unfinished_ == 0 || now_ >= deadline_)) release();
  // The leader goes last, since on some platforms its exit ends the others.
  if (phase_ == Phase::releasing && (seating_.all().size() <= 1 || now_ >= deadline_)) {
    phase_ = Phase::over;
    if (const Seat* own = seating_.find(Replica{})) send({own->link}, Release{});
  }
}

void Coordinator::send(const std::vector<LinkId>& links, const Message& message) {
  if (links.empty()) return;
  if (log_.shows(Log::Level::debug) && !is_heartbeat(message))
    log_.debug("leader: ", describe(message), " to ", count_of(std::ssize(links), "replica"));
  links_.send(links, message);
}

void Coordinator::warn(const std::string& text) { broadcast(Notice{.text = text, .is_warning = true}); }

void Coordinator::broadcast(const Message& message) {
  std::vector<LinkId> everyone;
  for (const auto& [replica, seat] : seating_.all()) everyone.push_back(seat.link);
  send(everyone, message);
}

}  // namespace muster
