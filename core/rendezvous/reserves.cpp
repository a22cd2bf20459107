#include "rendezvous/reserves.hpp"

namespace muster {

void Reserves::brief() {
  if (!context_.policy.is_elastic()) return;
  Seating& seating = context_.seating;
  NodeSet nodes;
  for (const WholeNode& node : seating.whole_nodes()) {
    if (node.is_idle || node.duty == Duty::member) nodes.insert(node.number);
  }
  std::vector<LinkId> reserves;
  for (auto& [replica, seat] : seating.all()) {
    if (!seat.is_waiting() || seat.is_briefed || !nodes.contains(seat.hello.offer.node)) continue;
    seat.duty = Duty::reserve;
    seat.is_briefed = true;
    seating.set_idle(seat, false);
    reserves.push_back(seat.link);
    context_.record({.kind = JobEvent::Kind::reserve, .replica = replica.name()});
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
