#include "rendezvous/leader_context.hpp"

#include "base/format.hpp"
#include "rendezvous/quorum.hpp"

namespace muster {

void LeaderContext::send(const std::vector<LinkId>& to, const Message& message) const {
  if (to.empty()) return;
  if (log.shows(Log::Level::debug) && !is_heartbeat(message))
    log.debug("leader: ", describe(message), " to ", count_of(std::ssize(to), "replica"));
  links.send(to, message);
}

void LeaderContext::send_to(Replica replica, const Message& message) {
  if (const Seat* seat = seating.find(replica)) send({seat->link}, message);
}

int LeaderContext::send_if(const std::function<bool(const Seat&)>& is_for, const Message& message) {
  std::vector<LinkId> to;
  for (const auto& [replica, seat] : seating.all()) {
    if (is_for(seat)) to.push_back(seat.link);
  }
  send(to, message);
  return static_cast<int>(to.size());
}

void LeaderContext::broadcast(const Message& message) {
  send_if([](const Seat& /*seat*/) { return true; }, message);
}

void LeaderContext::record(JobEvent event) const {
  event.round = history.round;
  links.record(event);
}

void LeaderContext::warn_of(const std::string& text) {
  record({.kind = JobEvent::Kind::notice, .text = text});
  warn(text);
}

void LeaderContext::leave_out(const Outcome& failure, std::optional<Duration> age) {
  const bool is_of_work = failure.task == Outcome::Task::work && failure.kind != Outcome::Kind::cannot_start;
  std::string reason = failure.summary_with_error();
  if (is_of_work && !failure.error.is_of_node) reason = "it alone was blamed twice running, and now " + reason;
  std::string text = cat("node ", failure.node, " (", failure.host, ") is unfit: ", reason);
  fitness.drop(failure, age);
  seating.set_unfit(failure.node, true);
  if (!age && can_go_on(seating, policy) && !policy.preflight.is_all)
    text += "; the job goes on without " + failure.replica;
  send_if([&](const Seat& seat) { return seat.is_on(failure.node); }, message::LeftOut{});
  record({.kind = JobEvent::Kind::unfit, .replica = failure.replica, .host = failure.host, .text = text});
  warn(text);
}

Roster LeaderContext::roster_of(const std::optional<NodeSet>& nodes) {
  Roster made = seating.roster(nodes, fitness.stand_ins());
  made.round = history.round;
  made.restarts = history.restarts;
  made.secret = seating.find(Replica{})->hello.incarnation;  // The leader tells nobody else its own.
  return made;
}

}  // namespace muster
