#pragma once

#include <sys/socket.h>

#include <array>

#include "base/fd.hpp"
#include "muster/error.hpp"

namespace muster {

/// Two local stream sockets that are connected to each other.
struct SocketPair {
  explicit SocketPair(int flags = 0) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0, ends.data()) != 0)
      throw failure("cannot create a socket: ", errno_text());
    ours = Fd(ends[0]);
    theirs = Fd(ends[1]);
  }

  Fd ours;
  Fd theirs;
};

}  // namespace muster
