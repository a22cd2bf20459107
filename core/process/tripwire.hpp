#pragma once

#include <sys/types.h>

#include "base/fd.hpp"

namespace muster {

/// One end of a pipe or a connection, on which the kernel sends SIGKILL to a process group when the other end is
/// closed. That needs no code of ours to run, so it also works when this process has been killed or frozen. Nothing may
/// be written to the other end.
class Tripwire {
 public:
  explicit Tripwire(Fd end) : end_(std::move(end)) {}

  /// Returns whether the kernel has taken the order.
  [[nodiscard]] bool arm(pid_t group) const;
  void disarm() const;

 private:
  Fd end_;
};

}  // namespace muster
