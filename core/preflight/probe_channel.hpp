// What a replica and the process of a probe, `muster probe FD`, say to each other through that socket.
#pragma once

#include <variant>

#include "preflight/probe.hpp"

namespace muster::preflight {

/// The replica's only message.
struct Request {
  Task task;
  std::string first_address;  // That of rank 0.
  std::string log_file;       // For the libraries' debug output.

  static auto fields(auto& self) { return std::tie(self.task, self.first_address, self.log_file); }
};

/// Rank 0 of several first sends what the others need in order to meet it. Every rank ends with its reading.
using Answer = std::variant<std::string, Reading>;

}  // namespace muster::preflight
