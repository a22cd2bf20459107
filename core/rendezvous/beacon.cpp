#include "rendezvous/beacon.hpp"

#include "io/network.hpp"
#include "io/stream.hpp"
#include "io/tcp.hpp"

namespace muster {
namespace {

constexpr Duration probe_timeout = 1500ms;
constexpr Duration time_to_dial_again = 2s;
constexpr Duration longest_probe_pause = 500ms;

}  // namespace

Beacon::Beacon(EventLoop& loop, const std::string& own_host)
    : listener_(listen_tcp(loop, {own_host, 0})), accepting_(accept_all(loop, listener_, [](Fd /*socket*/) {})) {}

int Beacon::port() const { return local_port(listener_); }

DeathWatch::DeathWatch(EventLoop& loop, Endpoint beacon, const std::string& reason, std::function<void(Parting)> dead)
    : loop_(loop),
      beacon_(std::move(beacon)),
      was_closed_by_peer_(reason == Stream::closed_by_peer),
      dead_(std::move(dead)) {
  probe();
}

void DeathWatch::probe() {
  pending_ = dial(loop_, beacon_, probe_timeout, [this](Fd socket, const std::string& obstacle) {
    const bool is_refused = obstacle == errno_text(ECONNREFUSED);
    // A firewall may refuse too, so after a reset the replica first gets the time to dial again.
    const bool stays_refused = is_refused && loop_.now() - since_ > time_to_dial_again;
    // A killed process closes its connections. If its container is removed, the address goes too, and nothing answers.
    const bool has_vanished = !socket && was_closed_by_peer_;
    if (stays_refused || has_vanished) {
      // A firewall or a proxy can feign either sign, but hardly both.
      const auto dead = dead_;
      dead(is_refused && was_closed_by_peer_ ? Parting::certain : Parting::likely);
      return;
    }
    pending_ = loop_.after(pause_, [this] { probe(); });
    pause_ = std::min(2 * pause_, longest_probe_pause);
  });
}

}  // namespace muster
