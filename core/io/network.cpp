#include "io/network.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <memory>

#include "base/files.hpp"
#include "muster/endpoint.hpp"

namespace muster {
namespace {

std::string numeric_host(const sockaddr* address) {
  if (address == nullptr) return "";
  std::array<char, NI_MAXHOST> text{};
  const int error =
      ::getnameinfo(address, sizeof(sockaddr_storage), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  if (error != 0) return "";
  // A socket that serves both families shows the IPv4 address 10.0.0.1 as ::ffff:10.0.0.1.
  constexpr std::string_view mapped_v4 = "::ffff:";
  std::string host = text.data();
  if (host.starts_with(mapped_v4) && contains(host, ".")) host.erase(0, mapped_v4.size());
  return host;
}

Fd unix_socket(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t),
               Blocking blocking = Blocking::yes) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (blocking == Blocking::no ? SOCK_NONBLOCK : 0), 0));
  if (!socket || attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw input_error("cannot open the socket ", path, ": ", errno_text());
  }
  return socket;
}

}  // namespace

std::string local_address(const Fd& socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::getsockname(socket.get(), generic, &size) != 0) return "";
  return numeric_host(generic);
}

int local_port(const Fd& socket) {
  sockaddr_in6 address{};  // The port is at the same place in an IPv4 address.
  socklen_t size = sizeof address;
  if (::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) return 0;
  return ntohs(address.sin6_port);
}

bool is_numeric_address(const std::string& host) {
  in6_addr address{};
  return ::inet_pton(AF_INET, host.c_str(), &address) == 1 || ::inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

std::string interface_with(const std::string& address) {
  if (is_loopback(address)) return "lo";
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return "";
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (numeric_host(entry->ifa_addr) == address) return entry->ifa_name;
  }
  return "";
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

// A line is such as "0: 0100007F:7338 0100007F:A2C4 01 ...", with each end's address and port in hexadecimal.
std::set<std::string> connections_on(int port) {
  const auto is_on_port = [port](const std::string& end) {
    const std::string_view digits = std::string_view(end).substr(end.rfind(':') + 1);
    int number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
    return number == port;
  };
  std::set<std::string> connections;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    for (const std::string& line : split(read_file(table, std::size_t{64} << 20U).value_or(""), "\n")) {
      const Strings fields = split(line, " ");
      if (fields.size() > 2 && (is_on_port(fields[1]) || is_on_port(fields[2])))
        connections.insert(cat(fields[1], ' ', fields[2]));
    }
  }
  return connections;
}

PortReservation::PortReservation(int count) {
  // Binding to port 0 makes the kernel choose a free one. The sockets are bound to the wildcard address, as the
  // frameworks will bind theirs, but they never listen.
  while (std::ssize(ports_) < count) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!socket || ::bind(socket.get(), generic, size) != 0 || ::getsockname(socket.get(), generic, &size) != 0) {
      throw input_error("cannot find ", count, " free ports: ", errno_text());
    }
    ports_.push_back(ntohs(address.sin_port));
    sockets_.push_back(std::move(socket));
  }
}

Fd listen_unix(const std::string& path) {
  Fd socket = unix_socket(path, ::bind);
  if (::listen(socket.get(), SOMAXCONN) != 0) throw input_error("cannot listen on ", path, ": ", errno_text());
  return socket;
}

Fd connect_unix(const std::string& path, Blocking blocking) { return unix_socket(path, ::connect, blocking); }

Fd connect_loopback(const Endpoint& target) {
  if (!is_loopback(target.host)) throw input_error(target.text(), " is not on loopback");
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string host = target.host == "localhost" ? "127.0.0.1" : target.host;
  if (::getaddrinfo(host.c_str(), cat(target.port).c_str(), &hints, &found) != 0)
    throw input_error(target.text(), " is no address");
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, ::freeaddrinfo);
  Fd socket(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval timeout{.tv_sec = 1};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  if (!socket || ::connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0)
    throw input_error("cannot reach ", target.text(), ": ", errno_text());
  return socket;
}

}  // namespace muster
