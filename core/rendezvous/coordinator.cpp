#include "rendezvous/coordinator.hpp"

#include <utility>

#include "base/format.hpp"

namespace muster {

Coordinator::Coordinator(Links& links, const Terms& terms, const Policy& policy, const Log& log)
    : context_{.links = links, .policy = policy, .log = log, .seating = Seating(terms), .history = {terms.stages}},
      gathers_(terms.trainers),
      phase_(std::in_place_type<Gathering>, context_) {}

void Coordinator::received(LinkId link, const Message& message) {
  if (is_over()) return;
  Seat* const seat = context_.seating.find(link);
  if (context_.log.shows(Log::Level::debug) && !is_heartbeat(message))
    context_.log.debug("leader: ", describe(message), " from ", seat == nullptr ? "a newcomer" : seat->name());
  if (seat != nullptr) {
    seat->heard = context_.now;
    const auto offer = [seat](auto& phase, const auto& content) {
      if constexpr (requires { phase.handle(*seat, content); }) phase.handle(*seat, content);
    };
    std::visit(offer, phase_, message);
    std::visit([&](const auto& content) { handle(*seat, content); }, message);
  } else if (const auto* hello = std::get_if<message::Hello>(&message)) {
    membership_.admit(link, *hello);
  }
  if (!is_heartbeat(message)) advance();
}

void Coordinator::heard_from(LinkId link) {
  if (Seat* seat = context_.seating.find(link)) seat->heard = context_.now;
}

void Coordinator::closed(LinkId link, const std::string& reason, Parting parting) {
  if (is_over()) return;
  membership_.closed(link, reason, parting);
  advance();
}

void Coordinator::cannot_admit(const std::string& reason) {
  const Seat* own = context_.seating.find(Replica{});
  if (own == nullptr) return;
  const Outcome outcome = own->outcome(Outcome::Kind::cannot_start, exit_status::bad_input,
                                       "cannot take another replica's connection: " + reason);
  if (gathering() != nullptr && !context_.seating.all_seated()) {
    end_job(outcome);
  } else if (!std::exchange(has_told_of_shortage_, true)) {
    context_.send({own->link}, message::Notice{.text = outcome.summary, .is_warning = true});
  }
}

void Coordinator::tick(Time now) {
  context_.now = now;
  membership_.tick();
  status_surveys_.tick();
  check_time_limit();
  if (RunningRound* round = running()) {
    round->tick(membership_.has_member_with_broken_link());
    reserves_.tick();
  }
  if (shutdown() == nullptr) preflight_.tick(/*is_round_running=*/running() != nullptr);
  advance();
  if (gathering() == nullptr) return;
  if (preflight_.is_under_way()) {
    gathering()->postpone();
  } else if (const std::optional<Outcome> missing = gathering()->tick()) {
    end_job(*missing);
  }
}

// A failure that is still being judged comes first, since it says more.
void Coordinator::check_time_limit() {
  const Duration limit = context_.policy.recovery.time_limit;
  if (limit == 0s || uptime() - began_ < limit || shutdown() != nullptr) return;
  if (running() == nullptr || !running()->is_judging_failure()) end_job(end_of_time(context_.policy));
}

void Coordinator::joined(const Seat& seat) {
  if (context_.seating.awaits(seat.replica())) {
    History& history = context_.history;
    history.first_unused_attempt = std::max(history.first_unused_attempt, seat.hello.next_attempt);
    history.restarts = std::max(history.restarts, seat.hello.restarts);
    began_ = std::min(began_, uptime() - seat.hello.age);
  }
  if (seat.hello.is_unfit) {
    const Outcome earlier = seat.outcome(Outcome::Kind::worker, exit_status::failure, "was found unfit before");
    context_.fitness.drop(earlier, {});
    context_.record(
        {.kind = JobEvent::Kind::unfit, .replica = earlier.replica, .host = earlier.host, .text = earlier.summary});
  }
  if (gathering() != nullptr) gathering()->joined(seat);
  if (shutdown() != nullptr) shutdown()->joined(seat);
}

void Coordinator::lost(const Seat& seat, const Outcome& cause) {
  preflight_.do_without(seat);
  prompts_.lost(seat);
  if (shutdown() != nullptr) {
    shutdown()->lost(seat, cause);
  } else if (seat.leaving) {
    tell_of_gone_workers(seat);  // The job has done without it since it said that it was leaving.
  } else if (context_.seating.awaits(seat.replica()) && context_.roster) {
    do_without(seat, cause);
  } else {
    context_.broadcast(message::Notice{cause.summary});
  }
}

// Waiting for another replica to take that seat would be pointless.
void Coordinator::refused(const Outcome& cause) {
  if (gathering() != nullptr && !context_.roster) end_job(cause);
}

void Coordinator::handle(Seat& seat, const message::Idle& idle) {
  Seating& seating = context_.seating;
  const auto is_port = [](int port) { return port > 0 && port <= max_port; };
  const bool has_enough = std::ssize(idle.ports) == seating.terms().ports_needed(seat.hello.offer);
  if (!has_enough || !std::ranges::all_of(idle.ports, is_port)) return;
  seat.hello.offer.ports = idle.ports;
  seat.has_workers = false;
  if (seat.duty == Duty::reserve) seat.has_set_up = true;
  // One that nobody waits for, such as an evaluator, joins whichever round is running.
  const bool is_wanted = !seat.replica().is_trainer() && !seating.awaits(seat.replica()) && !seat.is_winding_down;
  if (running() != nullptr && is_wanted && !seat.leaving) {
    seat.has_workers = true;
    context_.send({seat.link}, message::Start{context_.roster});
    return;
  }
  seating.set_idle(seat, !seat.leaving);
  if (running() != nullptr && seat.is_waiting()) reserves_.brief();
}

void Coordinator::handle(Seat& seat, const message::Leaving& leaving) {
  if (shutdown() != nullptr) {
    shutdown()->hurry();
    return;
  }
  if (leaving.outcome.stops_whole_job()) {
    end_job(leaving.outcome);
    return;
  }
  // It keeps its seat until it has gone: its workers may need an all-gather in order to save.
  seat.leaving = true;
  preflight_.do_without(seat);
  context_.seating.set_idle(seat, false);
  const bool matters = context_.seating.awaits(seat.replica()) && (context_.roster || seat.replica().is_leader());
  if (matters) do_without(seat, leaving.outcome);
  if (shutdown() != nullptr) return;
  if (seat.replica().is_leader() && leaving.outcome.grace > 0s) {
    is_leader_lingering_ = true;
  } else {
    context_.send({seat.link}, message::Release{});
  }
}

// The others' leases end soon after their leader has gone, so it stays for as long as the platform lets them save.
void Coordinator::release_lingering_leader() {
  const auto is_saving = [](const auto& entry) { return entry.second.has_workers && !entry.first.is_leader(); };
  if (!is_leader_lingering_ || std::ranges::any_of(context_.seating.all(), is_saving)) return;
  is_leader_lingering_ = false;
  context_.send_to(Replica{}, message::Release{});
}

void Coordinator::tell_of_gone_workers(const Seat& seat) {
  if (seat.is_member() && gathering() != nullptr) context_.broadcast(message::PeerGone{});
}

void Coordinator::handle(Seat& seat, const message::Unfit& unfit) {
  if (!seat.is_waiting() || shutdown() != nullptr) return;
  context_.seating.set_unfit(seat.node(), true);
  context_.failed_reserves.push_back(unfit.outcome);
  context_.failed_reserves.back().node = seat.node();
  if (gathering() != nullptr && !has_quorum()) end_job(unfit.outcome);
}

void Coordinator::handle(Seat& seat, const message::Contribute& contribution) {
  const bool is_current = context_.roster && contribution.round == context_.roster->round;
  if (!is_current || !seat.replica().is_trainer() || seat.is_waiting()) return;
  const auto parts = gathers_.add(seat.replica().index, contribution);
  if (!parts) return;
  auto ordered = std::make_shared<Strings>();
  std::vector<LinkId> parties;
  for (const auto& [trainer, bytes] : *parts) {
    ordered->push_back(bytes);
    if (const Seat* party = context_.seating.find(Replica{Role::trainer, trainer})) parties.push_back(party->link);
  }
  context_.send(parties, message::Gathered{contribution.round, contribution.key, ordered});
}

void Coordinator::handle(Seat& seat, const message::AskStatus& ask) {
  const Round round = context_.history.round;
  const auto reply = [this, link = seat.link, id = ask.id](const JobSnapshot& job) {
    context_.send({link}, message::AnswerStatus{id, job});
  };
  if (running() != nullptr) {
    status_surveys_.open(std::min(ask.depth, Depth::stacks), reply);
  } else if (gathering() != nullptr) {
    const std::string awaited = preflight_.is_under_way() ? "the preflight" : context_.seating.missing();
    reply({.round = round, .phase = "gathering", .note = "waiting for " + awaited});
  } else {
    reply({.round = round, .phase = "ending", .note = shutdown()->outcome().text()});
  }
}

void Coordinator::handle(Seat& seat, const message::Imports& imports) {
  if (seat.is_member()) reserves_.pass_on(imports);
}

void Coordinator::handle(Seat& seat, const message::MetricBatch& batch) {
  if (batch.sender == seat.replica()) context_.send_to(Replica{}, batch);
}

void Coordinator::handle(Seat& seat, const message::MetricReceipt& receipt) {
  if (seat.replica().is_leader()) context_.send_to(receipt.sender, receipt);
}

// Takes every step that the last event has made possible.
void Coordinator::advance() {
  if (RunningRound* round = running()) {
    if (const std::optional<RoundEnd> end = round->advance()) conclude(*end);
  }
  if (shutdown() == nullptr) advance_preflight();
  if (gathering() != nullptr && !preflight_.is_under_way()) start_if_ready();
  if (shutdown() == nullptr) release_lingering_leader();
  if (shutdown() != nullptr) shutdown()->advance();
}

void Coordinator::advance_preflight() {
  const std::optional<Outcome> verdict = preflight_.advance();
  if (!verdict) return;
  if (context_.policy.preflight.is_all || (verdict->error.is_of_node && !has_quorum())) end_job(*verdict);
}

void Coordinator::start_if_ready() {
  gathering()->hold_until(membership_.end_of_lost_leases());
  const std::optional<NodeSet> nodes = gathering()->ready_nodes();
  if (!nodes) return;
  std::optional<Roster> roster;
  try {
    if (preflight_.is_due(*nodes)) {
      preflight_.begin();
    } else {
      roster = gathering()->settle(*nodes);
    }
  } catch (const Error& error) {
    end_job(Outcome::of(Outcome::Kind::cannot_start, error.status(), error.what()));
  }
  if (!roster) return;
  // Only a leader that has replaced another can come this far with an attempt too many.
  const Outcome loss = Outcome::of(Outcome::Kind::lost, exit_status::unavailable, "the leader was lost");
  if (const std::optional<Outcome> refusal = refuse_attempt(context_.policy, roster->round.attempt, loss)) {
    end_job(*refusal);
  } else {
    start(std::move(*roster));
  }
}

void Coordinator::start(Roster roster) {
  Seating& seating = context_.seating;
  if (roster.opens_attempt && !seating.all_seated()) {
    go_on_without(JobEvent::Kind::absence, "",
                  cat("the job goes on without ", seating.absent(), ", on ", count_of(roster.node_count(), "node")));
  }
  context_.log.debug("leader: enough are idle; starting ", roster.round.text());
  // The evaluator has another try at any stage that is run again.
  std::optional<message::Result>& failure = context_.history.evaluators_failure;
  if (failure && failure->round.stage >= roster.round.stage) failure.reset();
  gathers_ = Gathers(static_cast<int>(roster.trainers.size()));
  context_.roster = std::make_shared<const Roster>(std::move(roster));
  phase_.emplace<RunningRound>(context_, gathers_);
  context_.record({.kind = JobEvent::Kind::start});
  context_.send(seating.begin_round(*context_.roster), message::Start{context_.roster});
  reserves_.brief();
  preflight_.round_has_started();
}

void Coordinator::do_without(const Seat& seat, const Outcome& cause) {
  const std::string name = seat.replica().name();
  const bool is_needed = seat.is_member() || seat.replica().is_leader();
  if (running() != nullptr && running()->has_done_its_part(seat)) {
    context_.seating.note_departure(seat, cause);
    go_on_without(JobEvent::Kind::departure, name,
                  cause.summary + "; its workers had finished, so the job goes on without it");
  } else if (is_needed && (running() != nullptr || context_.continues_attempt())) {
    conclude({RoundEnd::Reason::loss, cause});
  } else if (running() == nullptr && !has_quorum()) {
    end_job(cause);
  } else if (seat.is_waiting() && context_.policy.is_elastic()) {
    go_on_without(JobEvent::Kind::absence, name, cause.summary + "; the job goes on without it");
  }
}

void Coordinator::go_on_without(JobEvent::Kind kind, const std::string& replica, const std::string& warning) {
  context_.record({.kind = kind, .replica = replica, .text = warning});
  context_.warn(warning);
}

void Coordinator::conclude(const RoundEnd& end) {
  const Step next = next_step(context_.policy, context_.history, end, has_quorum());
  if (const auto* stage = std::get_if<step::NextStage>(&next)) {
    gather(end, stage->round);
    // A departure has cost the last stage nothing, but the next one needs that replica.
    if (const auto cause = context_.seating.first_departure()) conclude({RoundEnd::Reason::loss, *cause});
  } else if (const auto* restart = std::get_if<step::Restart>(&next)) {
    ++context_.history.restarts;
    context_.log.debug("leader: using restart ", context_.history.restarts, " of ", context_.policy.max_restarts);
    gather(end, restart->round, context_.policy.recovery.restart_delay);
  } else if (const auto* resize = std::get_if<step::Resize>(&next)) {
    gather(end, resize->round);
  } else {
    const auto& [outcome, rule] = std::get<step::End>(next);
    if (!rule.empty()) context_.broadcast(message::Notice{"there is no restart, since " + rule});
    if (end.reason == RoundEnd::Reason::success) {
      for (const Replica evaluator : context_.seating.absent_evaluators(context_.policy.declared.evaluator))
        context_.warn(cat("the job ends without ", evaluator.name(), ", which is not there"));
    }
    end_job(outcome);
  }
}

void Coordinator::gather(const RoundEnd& end, Round next, Duration delay) {
  context_.log.debug("leader: gathering for ", next.text(), " after ", end.outcome.text());
  if (const RunningRound* round = running()) {
    const Outcome recorded = end.reason == RoundEnd::Reason::growth ? Outcome{} : end.outcome;
    context_.record({.kind = JobEvent::Kind::stop, .outcome = recorded, .silence = round->silence()});
    // A member that has just been found unfit still has workers.
    const auto has_part = [](const Seat& seat) {
      return !seat.is_waiting() || (seat.duty == Duty::unfit && !seat.idle);
    };
    context_.send_if(has_part, message::Stop{end.outcome});
  }
  if (delay > 0s)
    context_.broadcast(message::Notice{cat("the next attempt starts in ", duration_text(delay), " (--restart-delay)")});
  context_.history.round = next;
  // A replica that is leaving may take the whole grace period, and only then can the platform replace it.
  const Duration grace = context_.policy.grace_after(end.outcome);
  phase_.emplace<Gathering>(context_, end.outcome.kind == Outcome::Kind::lost ? 0s : grace, delay);
}

void Coordinator::end_job(Outcome outcome) {
  if (running() != nullptr && outcome.kind == Outcome::Kind::signal) running()->add_standstill_to(outcome);
  outcome.unfit_hosts = context_.fitness.unfit_hosts();
  const Duration silence = running() == nullptr ? 0s : running()->silence();
  phase_.emplace<Shutdown>(context_, as_final(context_.policy, outcome), silence);
}

}  // namespace muster
