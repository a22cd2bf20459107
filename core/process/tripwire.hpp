#pragma once

#include <sys/types.h>

#include "base/fd.hpp"

namespace muster {

/// One end of a pipe, on which the kernel sends SIGKILL to a process group when the other end is closed. That needs no
/// code of ours to run, so it also works when this process has been killed or frozen. Nothing may be written to the
/// pipe.
class Tripwire {
 public:
  Tripwire(Fd end, pid_t group);
  Tripwire(const Tripwire&) = delete;
  Tripwire& operator=(const Tripwire&) = delete;
  ~Tripwire() = default;

 private:
  Fd end_;
};

}  // namespace muster
