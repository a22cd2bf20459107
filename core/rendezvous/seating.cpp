#include "rendezvous/seating.hpp"

namespace muster {
namespace {

std::string job_name(const Terms& terms) {
  return cat(terms.job_id.empty() ? "a job without an id" : "job " + excerpt(terms.job_id),
             terms.trial.empty() ? "" : ", trial " + excerpt(terms.trial));
}

std::string shape(const Terms& terms) {
  return cat(terms.trainers, " trainers, ", terms.servers, " parameter servers, ", terms.stages,
             " stages and framework ", excerpt(terms.framework));
}

bool within(int value, int count) { return value >= 0 && value < count; }

}  // namespace

std::string Seating::stranger(const message::Hello& hello) const {
  if (hello.terms.job_id != terms_.job_id || hello.terms.trial != terms_.trial) {
    return cat("it belongs to ", job_name(hello.terms), ", but the leader runs ", job_name(terms_));
  }
  constexpr int far_too_many = 1 << 24;
  const Member& member = hello.member;
  const bool sane = member.replica.role <= Role::evaluator &&
                    within(member.replica.index, member.replica.is_trainer() ? hello.terms.trainers : max_replicas) &&
                    member.workers > 0 && member.workers <= max_workers_per_replica &&
                    within(member.gpus, max_workers_per_replica) && within(hello.next_attempt, far_too_many) &&
                    within(hello.restarts, far_too_many);
  return sane ? "" : "its greeting makes no sense";
}

std::string Seating::disagreement(const message::Hello& hello) const {
  if (hello.terms == terms_) return "";
  return cat(hello.member.replica.name(), " on ", hello.host, " expects ", shape(hello.terms), ", but the leader has ",
             shape(terms_));
}

Seat& Seating::take(LinkId link, message::Hello hello, Time now) {
  const Replica replica = hello.member.replica;
  by_link_[link] = replica;
  return seats_[replica] = Seat{.link = link, .hello = std::move(hello), .heard = now, .rival = {}};
}

Seat Seating::vacate(Replica replica) {
  set_idle(seats_.at(replica), false);
  Seat seat = std::move(seats_.extract(replica).mapped());
  by_link_.erase(seat.link);
  return seat;
}

Seat* Seating::find(Replica replica) {
  const auto found = seats_.find(replica);
  return found == seats_.end() ? nullptr : &found->second;
}

Seat* Seating::find(LinkId link) {
  const auto found = by_link_.find(link);
  return found == by_link_.end() ? nullptr : find(found->second);
}

void Seating::set_idle(Seat& seat, bool idle) {
  if (seat.idle != idle && awaits(seat.replica())) idle_ += idle ? 1 : -1;
  seat.idle = idle;
}

std::string Seating::missing() const {
  constexpr int most_named = 16;
  Strings names;
  int count = 0;
  for (const auto& [role, expected] :
       {std::pair{Role::trainer, terms_.trainers}, std::pair{Role::ps, terms_.servers}}) {
    for (Replica replica{role, 0}; replica.index < expected; ++replica.index) {
      const auto seat = seats_.find(replica);
      const bool absent = seat == seats_.end();
      if ((absent || !seat->second.idle) && ++count <= most_named)
        names.push_back(replica.name() + (absent ? "" : " (stopping its workers)"));
    }
  }
  return cat(join(names, ", "), count > most_named ? cat(" and ", count - most_named, " more") : "");
}

Roster Seating::roster() const {
  Roster roster;
  for (const auto& [replica, seat] : seats_) {
    if (awaits(replica)) (replica.is_trainer() ? roster.trainers : roster.servers).push_back(seat.hello.member);
  }
  // The leader's address is the one that its peers reached. Those beside it, who came over loopback, have it too.
  std::string reached = "127.0.0.1";
  for (const auto& [replica, seat] : seats_) {
    if (!replica.is_leader() && is_loopback(reached)) reached = seat.hello.leader_address;
  }
  for (auto* members : {&roster.trainers, &roster.servers}) {
    for (Member& member : *members) {
      if (member.replica.is_leader() || (is_loopback(member.address) && !is_loopback(reached)))
        member.address = reached;
    }
  }
  assign_ranks(roster);
  return roster;
}

}  // namespace muster
