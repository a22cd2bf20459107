// Hosts and ports as text. Nothing here resolves a name.
#pragma once

#include <algorithm>

#include "muster/error.hpp"

namespace muster {

constexpr int max_port = 65535;

struct Endpoint {
  std::string host;  // an IPv6 address has no brackets here
  int port = 0;

  bool operator==(const Endpoint&) const = default;
  [[nodiscard]] std::string text() const {
    return contains(host, ":") ? cat('[', host, "]:", port) : cat(host, ':', port);
  }
};

inline bool is_loopback(std::string_view host) {
  const bool numeric = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return host == "localhost" || host == "::1" || (numeric && host.starts_with("127."));
}

/// Reads `host:port` or `[v6]:port`, and with a `default_port` also a bare host. The error names `source`.
inline Endpoint parse_endpoint(std::string_view source, std::string_view text, int default_port = 0) {
  text = trim(text);
  std::string_view host = text;
  std::optional<std::int64_t> port = default_port;
  const auto colon = text.rfind(':');
  if (colon != std::string_view::npos && (text.find(':') == colon || text[colon - 1] == ']')) {
    host = text.substr(0, colon);
    port = parse_integer(text.substr(colon + 1));
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  constexpr std::size_t longest_name = 253;
  const bool well_formed = !host.empty() && host.size() <= longest_name && std::ranges::all_of(host, [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || contains(".-_:%", {&c, 1});
  });
  if (!well_formed || !port || *port < 1 || *port > max_port) {
    throw input_error(source, " is ", excerpt(text), "; expected ",
                      default_port == 0 ? "HOST:PORT" : "HOST or HOST:PORT", ", with a port from 1 to ", max_port);
  }
  return {std::string(host), static_cast<int>(*port)};
}

}  // namespace muster
