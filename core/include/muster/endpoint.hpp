// Hosts and ports as text. Nothing here resolves a name.
#pragma once

#include <algorithm>

#include "muster/error.hpp"

namespace muster {

constexpr int max_port = 65535;

/// The leader's own host, on a platform that tells only the other replicas its address.
constexpr const char* any_own_address = "0.0.0.0";

struct Endpoint {
  std::string host;  // an IPv6 address has no brackets here
  int port = 0;

  bool operator==(const Endpoint&) const = default;
  [[nodiscard]] std::string text() const {
    const bool is_ipv6 = contains(host, ":");
    if (is_ipv6) return cat('[', host, "]:", port);
    return cat(host, ':', port);
  }
};

inline bool is_loopback(std::string_view host) {
  const bool numeric = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return host == "localhost" || host == "::1" || (numeric && host.starts_with("127."));
}

namespace detail {

// A colon and a percent sign occur in IPv6 addresses, such as fe80::1%eth0.
inline bool is_host_character(char c) {
  const bool is_digit = c >= '0' && c <= '9';
  const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  return is_digit || is_letter || contains(".-_:%", {&c, 1});
}

inline bool is_well_formed_host(std::string_view host) {
  constexpr std::size_t longest_name = 253;
  return !host.empty() && host.size() <= longest_name && std::ranges::all_of(host, is_host_character);
}

}  // namespace detail

/// Reads `host:port` or `[v6]:port`, and with a `default_port` also a bare host. The error names `source`.
inline Endpoint parse_endpoint(std::string_view source, std::string_view text, int default_port = 0) {
  text = trim(text);
  std::string_view host = text;
  std::optional<std::int64_t> port = default_port;
  // A bare IPv6 address has colons too, so a port follows only a single colon or a closing bracket.
  const auto colon = text.rfind(':');
  const bool has_port = colon != std::string_view::npos && (text.find(':') == colon || text[colon - 1] == ']');
  if (has_port) {
    host = text.substr(0, colon);
    port = parse_integer(text.substr(colon + 1));
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  if (!detail::is_well_formed_host(host) || !port || *port < 1 || *port > max_port) {
    const char* expected = default_port == 0 ? "HOST:PORT" : "HOST or HOST:PORT";
    throw input_error(source, " is ", excerpt(text), "; expected ", expected, ", with a port from 1 to ", max_port);
  }
  return {std::string(host), static_cast<int>(*port)};
}

}  // namespace muster
