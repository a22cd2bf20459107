// What this machine's network looks like. Nothing here sends a packet off it.
#pragma once

#include <set>
#include <vector>

#include "base/fd.hpp"
#include "muster/endpoint.hpp"

namespace muster {

/// The numeric address of this end of a TCP connection.
std::string local_address(const Fd& socket);
int local_port(const Fd& socket);

/// Whether it can be dialled without resolving it.
bool is_numeric_address(const std::string& host);

/// The name of the interface that has `address`, or "".
std::string interface_with(const std::string& address);

std::string host_name();

/// This machine's TCP connections from or to `port`, those that closed in the last minute included. Each is a text that
/// stays the same for as long as it is listed.
std::set<std::string> connections_on(int port);

/// Distinct free ports, kept from every other program until this is destroyed.
class PortReservation {
 public:
  PortReservation() = default;
  explicit PortReservation(int count);
  [[nodiscard]] const std::vector<int>& ports() const { return ports_; }

 private:
  std::vector<Fd> sockets_;
  std::vector<int> ports_;
};

/// Without blocking, a listener whose queue is full refuses at once.
enum class Blocking : std::uint8_t { yes, no };

/// A Unix socket that listens at `path`, and one that is connected to it.
Fd listen_unix(const std::string& path);
Fd connect_unix(const std::string& path, Blocking blocking = Blocking::yes);

/// A TCP connection to a numeric address on loopback, or to "localhost". Throws for any other, and if it is refused.
Fd connect_loopback(const Endpoint& target);

}  // namespace muster
