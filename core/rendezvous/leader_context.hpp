// What the parts of the leader's side share: the seats, the job's history, and the ways to talk to the replicas.
#pragma once

#include "base/log.hpp"
#include "rendezvous/fitness.hpp"
#include "rendezvous/next_step.hpp"
#include "rendezvous/seating.hpp"
#include "topology/job_event.hpp"

namespace muster {

/// The leader's way to the world. None of these may call back into the coordinator.
class Links {
 public:
  virtual ~Links() = default;
  /// One call for all who get the message, so that it is encoded once. A roster grows with the job.
  virtual void send(const std::vector<LinkId>& links, const Message& message) = 0;
  virtual void close(LinkId link) = 0;
  /// Whether its connection has broken, and its replica may yet dial again. Its messages are only delayed then.
  virtual bool is_broken(LinkId /*link*/) { return false; }
  virtual void record(const JobEvent& /*event*/) {}
  /// For what must come after the last worker's end, and before the first replica's exit. It is called again and again
  /// until it returns true.
  virtual bool wind_up(const Outcome& /*outcome*/) { return true; }
  /// How far real time is ahead of the ticks' time, which leaves suspensions out.
  virtual Duration time_left_out() { return 0s; }
  /// See Participant::Host.
  virtual std::optional<Outcome> own_suspension() { return std::nullopt; }
};

struct LeaderContext {
  void send(const std::vector<LinkId>& to, const Message& message) const;
  /// Does nothing if that replica has no seat.
  void send_to(Replica replica, const Message& message);
  /// Returns to how many it went.
  int send_if(const std::function<bool(const Seat&)>& is_for, const Message& message);
  void broadcast(const Message& message);
  void warn(const std::string& text) { broadcast(message::Notice{.text = text, .is_warning = true}); }
  void record(JobEvent event) const;
  /// For the journal too.
  void warn_of(const std::string& text);

  /// Of the node that `failure` names, which is unfit. A member's round had that `age`.
  void leave_out(const Outcome& failure, std::optional<Duration> age = std::nullopt);

  /// Of the round that is about to start, or that runs.
  [[nodiscard]] Roster roster_of(const std::optional<NodeSet>& nodes);
  /// While gathering: whether that is for a further stage of the attempt, which keeps its members.
  [[nodiscard]] bool continues_attempt() const { return roster && roster->round.attempt == history.round.attempt; }

  Links& links;
  Policy policy;
  const Log& log;
  Seating seating;
  History history;
  Fitness fitness;
  std::vector<Outcome> failed_reserves;  // They are not used, and are called unfit once another node's checks pass.
  std::shared_ptr<const Roster> roster;  // Of the last round that started. Null until the first does.
  Time now{};
  int last_survey = 0;
  std::uint64_t last_probe = 0;
};

}  // namespace muster
