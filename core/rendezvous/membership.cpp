#include "rendezvous/membership.hpp"

#include "base/format.hpp"

namespace muster {
namespace {

constexpr Duration wait_for_holder = 5s;
// A stranger must not be able to flood the log.
constexpr int most_refusals_told = 20;

// Nothing is left in such a container to tell of the kill, so its last reading is all the evidence.
void add_memory_as_cause(const MemoryUse& memory, Outcome& lost) {
  if (!memory.is_killed_whole || !memory.is_nearly_full()) return;
  lost.summary += cat("; it had last used ", mebibytes(memory.used), " of its ", mebibytes(memory.limit));
  lost.error.cause = "most likely its container ran out of memory, for which the kernel kills all of it there";
  lost.error.cure = "raise its memory limit, or use less: fewer data loader processes, or no --standby";
}

}  // namespace

void Membership::admit(LinkId link, const message::Hello& hello) {
  Seating& seating = context_.seating;
  const Policy& policy = context_.policy;
  const Replica replica = hello.offer.replica;
  Seat* holder = seating.find(replica);
  if (const std::optional<Refusal> refusal = find_refusal(seating.terms(), policy, hello)) {
    refuse(link, *refusal);
    if (refusal->is_of_this_job && holder == nullptr && seating.awaits(replica))
      listener_.refused(Outcome::of(Outcome::Kind::cannot_start, exit_status::bad_input, refusal->for_leader));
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
  seating.take(link, hello, context_.now);
  context_.send({link}, message::Welcome{.lease = policy.can_replace(replica) ? policy.peer_timeout : 0s});
  context_.record({.kind = JobEvent::Kind::join, .replica = replica.name(), .host = hello.host});
  listener_.joined(*seating.find(replica));
}

// A second process claims a seat. Either the platform has replaced a replica whose death we have not noticed yet, or
// two were started by mistake. A ping tells which: the newcomer gets the seat only if the holder does not answer.
// A holder that is leaving keeps the seat until it has gone, since its workers may still be saving.
void Membership::challenge_holder(Seat& holder, LinkId link, const message::Hello& hello) {
  if (holder.rival || holder.replica().is_leader()) {
    refuse(link, Refusal::of_taken_seat(holder.replica()));
    return;
  }
  context_.log.debug("leader: another process claims to be ", holder.name(), "; asking whether the first is alive");
  holder.rival = {link, hello, context_.now + std::min(wait_for_holder, context_.policy.peer_timeout / 2)};
  context_.send({holder.link}, message::Ping{link});
}

void Membership::answered(Seat& seat, const message::Pong& pong) {
  if (!seat.rival || seat.rival->link != pong.token || seat.leaving) return;
  seat.rival.reset();
  refuse(pong.token, Refusal::of_taken_seat(seat.replica()));
}

void Membership::refuse(LinkId link, const Refusal& refusal) {
  context_.send({link}, message::Refused{refusal.for_replica});
  context_.links.close(link);
  if (refusals_told_ == most_refusals_told) return;
  ++refusals_told_;
  context_.send_to(Replica{}, message::Notice{.text = "refused a replica: " + refusal.for_leader, .is_warning = true});
}

void Membership::closed(LinkId link, const std::string& reason, Parting parting) {
  if (const Seat* seat = context_.seating.find(link)) {
    lose(seat->replica(), reason, parting);
    return;
  }
  for (auto& [replica, seat] : context_.seating.all()) {
    if (seat.rival && seat.rival->link == link) seat.rival.reset();
  }
}

void Membership::lose(Replica replica, const std::string& reason, Parting parting,
                      const std::optional<Outcome>& instead) {
  const Seat seat = context_.seating.vacate(replica);
  if (parting != Parting::certain) {
    context_.send({seat.link}, message::Dropped{});
    // If it is alive, it kills its workers when its lease runs out.
    const Time end_of_lease = seat.heard + context_.policy.peer_timeout + lease_margin;
    if (seat.has_workers) end_of_lost_leases_ = std::max(end_of_lost_leases_, end_of_lease);
  }
  context_.links.close(seat.link);
  context_.log.debug("leader: ", seat.name(), " has gone: ", reason);
  Outcome lost = instead.value_or(seat.outcome(Outcome::Kind::lost, exit_status::unavailable, "was lost: " + reason));
  if (parting != Parting::presumed && !seat.leaving && seat.has_workers) add_memory_as_cause(seat.memory, lost);
  lost = context_.links.own_suspension().value_or(lost);
  context_.record(
      {.kind = JobEvent::Kind::loss, .replica = replica.name(), .host = seat.hello.host, .text = lost.summary});
  listener_.lost(seat, lost);
  if (seat.rival) admit(seat.rival->link, seat.rival->hello);
}

void Membership::tick() {
  const Duration timeout = context_.policy.peer_timeout;
  if (context_.now >= next_ping_) send_heartbeats();
  std::vector<std::pair<Replica, std::string>> silent;
  for (const auto& [replica, seat] : context_.seating.all()) {
    if (seat.rival && !seat.leaving && context_.now >= seat.rival->deadline) {
      silent.emplace_back(replica, "it did not answer when another process took its place");
    } else if (context_.now - seat.heard > timeout && !replica.is_leader()) {
      silent.emplace_back(replica, cat("no heartbeat for ", duration_text(timeout), " (--peer-timeout)"));
    }
  }
  if (silent.empty()) return;
  const std::optional<Outcome> isolation = own_isolation();
  for (const auto& [replica, reason] : silent) lose(replica, reason, Parting::presumed, isolation);
}

void Membership::send_heartbeats() {
  next_ping_ = context_.now + context_.policy.heartbeat();
  context_.broadcast(message::Ping{});
  for (const auto& [replica, seat] : context_.seating.all()) {
    if (seat.rival) context_.send({seat.rival->link}, message::Ping{});
  }
}

// Replicas on several other nodes do not all fall silent at once by chance.
std::optional<Outcome> Membership::own_isolation() const {
  const Duration timeout = context_.policy.peer_timeout;
  const Seat* own = context_.seating.find(Replica{});
  if (own == nullptr) return std::nullopt;
  std::set<int> silent_nodes;
  for (const auto& [replica, seat] : context_.seating.all()) {
    if (!replica.is_trainer() || seat.hello.offer.node == own->hello.offer.node) continue;
    if (context_.now - seat.heard < timeout / 2) return std::nullopt;
    silent_nodes.insert(seat.hello.offer.node);
  }
  if (silent_nodes.size() < 2) return std::nullopt;
  return own->outcome(Outcome::Kind::lost, exit_status::unavailable,
                      cat("seems to be cut off: no heartbeat for ", duration_text(timeout),
                          " (--peer-timeout) from any of the other ", silent_nodes.size(), " nodes"));
}

bool Membership::has_member_with_broken_link() const {
  return std::ranges::any_of(context_.seating.all(), [this](const auto& entry) {
    return entry.second.is_member() && context_.links.is_broken(entry.second.link);
  });
}

}  // namespace muster
