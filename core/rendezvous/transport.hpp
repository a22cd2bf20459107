// Runs the two state machines over TCP.
#pragma once

#include "io/stream.hpp"
#include "rendezvous/handshake.hpp"
#include "rendezvous/participant.hpp"
#include "rendezvous/session.hpp"
#include "topology/job_event.hpp"

namespace muster {

/// The limit on a message after the handshake. It bounds all the parts of an all-gather together.
constexpr std::size_t largest_message = std::size_t{256} << 20U;

/// For acting on a message that has been read. A Stream would take an error in that for the connection's own fault.
inline void act_outside_stream(EventLoop& loop, const Callback& act) {
  try {
    act();
  } catch (const Error&) {
    loop.post([error = std::current_exception()] { std::rethrow_exception(error); });
  }
}

/// It only saves the other side from dialling our beacon, so a failure does not matter.
inline void say_goodbye(Stream& stream) noexcept {
  try {
    stream.send(frame_of(packet::Goodbye{}));
  } catch (const std::exception&) {
    return;
  }
}

class Transport : public Participant::Link {
 public:
  /// Begins to connect `participant`, which must outlive this.
  virtual void serve(Participant& participant) = 0;
  virtual void tick(Time now) = 0;
};

/// What the leader's replica does for the whole job. Links describes both.
struct LeadersDuties {
  std::function<void(const JobEvent&)> record = [](const JobEvent& /*event*/) {};
  std::function<bool(const Outcome&)> wind_up = [](const Outcome& /*outcome*/) { return true; };
};

/// The leader's: it runs the coordinator, and with an `advertised` endpoint listens for the other replicas.
/// Throws an input error if the port is taken.
std::unique_ptr<Transport> make_leader_transport(EventLoop& loop, const std::optional<Endpoint>& advertised,
                                                 const handshake::Identity& identity, const Terms& terms,
                                                 const Policy& policy, const Log& log, LeadersDuties duties);

/// Every other replica's. See LeaderDialler for `fallback_host`.
std::unique_ptr<Transport> make_follower_transport(EventLoop& loop, const Endpoint& leader,
                                                   const std::string& fallback_host,
                                                   const handshake::Identity& identity, const Policy& policy,
                                                   const Log& log);

}  // namespace muster
