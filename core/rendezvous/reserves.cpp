#include "rendezvous/reserves.hpp"

#include <utility>

namespace muster {

void Reserves::tick() {
  constexpr Duration between_health_checks = 1min;
  if (!context_.policy.has_health_check || context_.now < last_check_ + between_health_checks) return;
  last_check_ = context_.now;
  brief(/*again=*/true);
}

void Reserves::brief(bool again) {
  if (!context_.policy.is_elastic()) return;
  Seating& seating = context_.seating;
  NodeSet nodes;
  for (const WholeNode& node : seating.whole_nodes()) {
    if (node.is_idle || node.duty == Duty::member) nodes.insert(node.number);
  }
  std::vector<LinkId> reserves;
  for (auto& [replica, seat] : seating.all()) {
    if (!seat.is_waiting() || (seat.is_briefed && !again) || !nodes.contains(seat.hello.offer.node)) continue;
    if (!std::exchange(seat.is_briefed, true))
      context_.record({.kind = JobEvent::Kind::reserve, .replica = replica.name()});
    seat.duty = Duty::reserve;
    seating.set_idle(seat, false);
    reserves.push_back(seat.link);
  }
  if (reserves.empty()) return;
  context_.send(reserves, message::Reserve{std::make_shared<const Roster>(context_.roster_of(nodes))});
  if (imports_) context_.send(reserves, *imports_);
}

void Reserves::pass_on(const message::Imports& imports) {
  imports_ = imports;
  context_.send_if([](const Seat& seat) { return seat.duty == Duty::reserve; }, imports);
}

}  // namespace muster
