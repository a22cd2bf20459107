#pragma once

#include "base/fd.hpp"
#include "io/event_loop.hpp"
#include "muster/endpoint.hpp"

namespace muster {

/// Listens on loopback if the advertised host is loopback, else on the wildcard: the name may be a service's and not
/// this machine's. Resolves nothing. Throws an input error if the port is taken.
Fd listen_tcp(EventLoop& loop, const Endpoint& advertised);

/// Listens on that one address, which must be numeric or "localhost". An error names the `option` that it came from.
Fd listen_only_at(EventLoop& loop, const Endpoint& address, std::string_view option);

/// Hands over each connection to a listening socket of any family. While this process has no descriptor to spare, the
/// connections wait, and `starved` is told why ten times a second.
using Starved = std::function<void(const std::string& reason)>;
[[nodiscard]] Subscription accept_all(EventLoop& loop, const Fd& listener, std::function<void(Fd)> accepted,
                                      Starved starved = nullptr);

/// Resolves afresh and connects. Calls back once: with a socket, or without one and with the reason.
using Dialled = std::function<void(Fd socket, const std::string& reason)>;
[[nodiscard]] Subscription dial(EventLoop& loop, const Endpoint& target, Duration timeout, Dialled dialled);

}  // namespace muster
