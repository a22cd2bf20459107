#include "process/tripwire.hpp"

#include <fcntl.h>

#include <csignal>

namespace muster {

// This is signal-driven I/O, as fcntl(2) describes it, with SIGKILL in place of SIGIO. The kernel holds on to the group
// itself, and not to its number, so a stranger who is later given that number is safe.
bool Tripwire::arm(pid_t group) const {
  const bool is_aimed = ::fcntl(end_.get(), F_SETOWN, -group) == 0 && ::fcntl(end_.get(), F_SETSIG, SIGKILL) == 0;
  return is_aimed && ::fcntl(end_.get(), F_SETFL, O_ASYNC | O_NONBLOCK) == 0;
}

void Tripwire::disarm() const { ::fcntl(end_.get(), F_SETFL, O_NONBLOCK); }

}  // namespace muster
