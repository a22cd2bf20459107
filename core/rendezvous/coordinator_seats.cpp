// The part of the Coordinator that admits replicas and loses them.
#include "rendezvous/coordinator.hpp"

namespace muster {
namespace {

constexpr Duration wait_for_holder = 5s;
// A stranger must not be able to flood the log.
constexpr int most_refusals_told = 20;

}  // namespace

void Coordinator::admit(LinkId link, const message::Hello& hello) {
  const Replica replica = hello.offer.replica;
  Seat* holder = seating_.find(replica);
  if (const std::optional<Refusal> refusal = find_refusal(seating_.terms(), policy_, hello)) {
    refuse(link, *refusal);
    // It was the one for that seat, so waiting for another is pointless.
    const bool was_needed = refusal->is_of_this_job && holder == nullptr && seating_.awaits(replica);
    if (was_needed && phase_ == Phase::gathering && !roster_)
      end(Outcome::of(Outcome::Kind::setup, exit_status::bad_input, refusal->for_leader));
    return;
  }
  if (holder != nullptr && holder->hello.incarnation != hello.incarnation) {
    challenge_holder(*holder, link, hello);
    return;
  }
  if (holder != nullptr) {
    // The holder itself is back on a new connection, so it is alive, and any rival has lost.
    if (holder->rival) refuse(holder->rival->link, Refusal::of_taken_seat(replica));
    holder->rival.reset();
    // Its greeting tells whether it still has workers.
    lose(replica, "it connected anew", Parting::certain);
  }
  seat_replica(link, hello);
}

// A second process claims a seat. Either the platform has replaced a replica whose death we have not noticed yet, or
// two were started by mistake. A ping tells which: the newcomer gets the seat only if the holder does not answer.
// A holder that is leaving keeps the seat until it has gone, since its workers may still be saving.
void Coordinator::challenge_holder(Seat& holder, LinkId link, const message::Hello& hello) {
  if (holder.rival || holder.replica().is_leader()) {
    refuse(link, Refusal::of_taken_seat(holder.replica()));
    return;
  }
  log_.debug("leader: another process claims to be ", holder.name(), "; asking whether the first is alive");
  holder.rival = {link, hello, now_ + std::min(wait_for_holder, policy_.peer_timeout / 2)};
  send({holder.link}, message::Ping{link});
}

void Coordinator::seat_replica(LinkId link, const message::Hello& hello) {
  seating_.take(link, hello, now_);
  send({link}, message::Welcome{.lease = policy_.can_replace(hello.offer.replica) ? policy_.peer_timeout : 0s});
  record({.kind = JobEvent::Kind::join, .replica = hello.offer.replica.name(), .host = hello.host});
  if (seating_.awaits(hello.offer.replica)) learn_from(hello);
  if (phase_ >= Phase::ending) {
    send({link}, message::End{outcome_});
    ++unfinished_;
  }
  if (phase_ == Phase::releasing) send({link}, message::Release{});
}

// A leader that the platform has started again knows nothing, so the survivors tell it how far the job had come.
void Coordinator::learn_from(const message::Hello& hello) {
  first_unused_attempt_ = std::max(first_unused_attempt_, hello.next_attempt);
  restarts_ = std::max(restarts_, hello.restarts);
  if (end_of_time_) end_of_time_ = std::min(*end_of_time_, uptime() + policy_.recovery.time_limit - hello.age);
  if (phase_ != Phase::gathering || roster_) return;
  const Duration longest = policy_.longest_life_of_stale_workers();
  earliest_start_ = std::max(earliest_start_, now_ + std::min(hello.old_leaders_time, longest));
  old_followers_end_ = std::max(old_followers_end_, now_ + std::min(hello.old_followers_time, longest));
  round_ = std::max(round_, {hello.next_attempt, policy_.recovery.resumes_stage ? hello.stage : 0});
  // Giving up together with the first replica that would lets all of them report the same cause.
  if (hello.time_to_join < deadline_ - now_) {
    deadline_ = now_ + std::max(hello.time_to_join, 0ms);
    join_timeout_ = std::min<Duration>(join_timeout_, std::chrono::ceil<std::chrono::seconds>(deadline_));
  }
}

void Coordinator::refuse(LinkId link, const Refusal& refusal) {
  send({link}, message::Refused{refusal.for_replica});
  links_.close(link);
  const Seat* own = seating_.find(Replica{});
  if (own == nullptr || refusals_told_ == most_refusals_told) return;
  ++refusals_told_;
  send({own->link}, message::Notice{.text = "refused a replica: " + refusal.for_leader, .is_warning = true});
}

void Coordinator::lose(Replica replica, const std::string& reason, Parting parting,
                       const std::optional<Outcome>& instead) {
  const Seat seat = seating_.vacate(replica);
  if (parting != Parting::certain) {
    send({seat.link}, message::Dropped{});
    // If it is alive, it kills its workers when its lease runs out.
    if (seat.has_workers) earliest_start_ = std::max(earliest_start_, seat.heard + policy_.peer_timeout + lease_margin);
  }
  links_.close(seat.link);
  log_.debug("leader: ", seat.name(), " has gone: ", reason);
  Outcome lost = instead.value_or(seat.outcome(Outcome::Kind::lost, exit_status::unavailable, "was lost: " + reason));
  lost = links_.own_suspension().value_or(lost);
  record({.kind = JobEvent::Kind::loss, .replica = replica.name(), .host = seat.hello.host, .text = lost.summary});
  if (phase_ >= Phase::ending) {
    if (!seat.finished) --unfinished_;
    if (!seat.finished && seat.has_late_work && !late_loss_) {
      late_loss_ = lost;
      late_loss_->summary += ", while it still had an upload or output to finish";
    }
  } else if (!seating_.awaits(replica) || !roster_) {
    if (!seat.leaving) broadcast(message::Notice{lost.summary});
  } else if (!seat.leaving) {
    do_without(seat, lost);
  }
  if (seat.rival) admit(seat.rival->link, seat.rival->hello);
}

void Coordinator::do_without(const Seat& seat, const Outcome& cause) {
  const bool is_running = phase_ == Phase::running;
  const bool has_finished = (seat.finished && seat.replica().is_trainer()) || (seat.is_member() && is_work_done());
  if (is_running && has_finished && !seat.replica().is_leader()) {
    departed_[seat.replica()] = {seat, cause};
    warn(cat(cause.summary, "; ", notices::had_finished, ", so ", notices::goes_on_without, " it"));
  } else if (seat.is_member() && (is_running || continues_attempt())) {
    end_attempt(cause);
  } else if (!is_running && !can_go_on()) {
    end(cause);
  } else if (seat.is_waiting() && policy_.is_elastic()) {
    warn(cat(cause.summary, "; ", notices::goes_on_without, " it"));
  }
}

const Seat& Coordinator::seat_in_round(Replica member) {
  const auto departed = departed_.find(member);
  return departed == departed_.end() ? *seating_.find(member) : departed->second.seat;
}

void Coordinator::check_seats() {
  if (now_ >= next_ping_) {
    next_ping_ = now_ + policy_.heartbeat();
    broadcast(message::Ping{});
    for (const auto& [replica, seat] : seating_.all()) {
      if (seat.rival) send({seat.rival->link}, message::Ping{});
    }
  }
  std::vector<std::pair<Replica, std::string>> silent;
  for (const auto& [replica, seat] : seating_.all()) {
    if (seat.rival && !seat.leaving && now_ >= seat.rival->deadline) {
      silent.emplace_back(replica, "it did not answer when another process took its place");
    } else if (now_ - seat.heard > policy_.peer_timeout && !replica.is_leader()) {
      silent.emplace_back(replica, cat("no heartbeat for ", duration_text(policy_.peer_timeout), " (--peer-timeout)"));
    }
  }
  const std::optional<Outcome> isolation = silent.empty() ? std::nullopt : own_isolation();
  for (const auto& [replica, reason] : silent) lose(replica, reason, Parting::presumed, isolation);
}

// Replicas on several other nodes do not all fall silent at once by chance.
std::optional<Outcome> Coordinator::own_isolation() {
  const Seat* own = seating_.find(Replica{});
  if (own == nullptr) return std::nullopt;
  std::set<int> silent_nodes;
  for (const auto& [replica, seat] : seating_.all()) {
    if (!replica.is_trainer() || seat.hello.offer.node == own->hello.offer.node) continue;
    if (now_ - seat.heard < policy_.peer_timeout / 2) return std::nullopt;
    silent_nodes.insert(seat.hello.offer.node);
  }
  if (silent_nodes.size() < 2) return std::nullopt;
  return own->outcome(Outcome::Kind::lost, exit_status::unavailable,
                      cat("seems to be cut off: no heartbeat for ", duration_text(policy_.peer_timeout),
                          " (--peer-timeout) from any of the other ", silent_nodes.size(), " nodes"));
}

bool Coordinator::has_broken_link() {
  return std::ranges::any_of(seating_.all(), [this](const auto& entry) {
    return entry.second.is_member() && links_.is_broken(entry.second.link);
  });
}

void Coordinator::cannot_admit(const std::string& reason) {
  const Seat* own = seating_.find(Replica{});
  if (own == nullptr) return;
  const Outcome outcome =
      own->outcome(Outcome::Kind::setup, exit_status::bad_input, "cannot take another replica's connection: " + reason);
  if (phase_ == Phase::gathering && !seating_.all_seated()) {
    end(outcome);
  } else if (!std::exchange(has_told_of_shortage_, true)) {
    send({own->link}, message::Notice{.text = outcome.summary, .is_warning = true});
  }
}

}  // namespace muster
