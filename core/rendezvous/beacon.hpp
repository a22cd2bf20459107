// A connection ends in the same way whether the network has reset it or the process at its far end has been killed.
// The first is worth waiting out, and the second must be known at once, before that process's peers fail of it. So each
// replica listens on a port that serves nothing: its machine accepts connections there for as long as it lives.
#pragma once

#include "base/fd.hpp"
#include "io/event_loop.hpp"
#include "muster/endpoint.hpp"
#include "rendezvous/messages.hpp"

namespace muster {

class Beacon {
 public:
  /// It listens as listen_tcp does for that host.
  Beacon(EventLoop& loop, const std::string& own_host);

  [[nodiscard]] int port() const;

 private:
  Fd listener_;
  Subscription accepting_;
};

/// Dials the beacon of a replica whose connection has broken, again and again, until that shows it to be dead.
class DeathWatch {
 public:
  /// `reason` is why the connection's Stream closed. `dead` may destroy this.
  DeathWatch(EventLoop& loop, Endpoint beacon, const std::string& reason, std::function<void(Parting)> dead);
  DeathWatch(const DeathWatch&) = delete;
  DeathWatch& operator=(const DeathWatch&) = delete;
  ~DeathWatch() = default;

 private:
  void probe();

  EventLoop& loop_;
  Endpoint beacon_;
  bool was_closed_by_peer_;
  std::function<void(Parting)> dead_;
  Clock::time_point since_ = loop_.now();
  Duration pause_ = 2ms;
  Subscription pending_;
};

}  // namespace muster
