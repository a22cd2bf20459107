#pragma once

#include <sys/types.h>

#include <map>

#include "topology/stack.hpp"

namespace muster {

/// How a framework's stack looks while it waits for other ranks.
struct WaitSigns {
  /// The end of a file's path, and perhaps a function after a colon, as in "torch/cuda/__init__.py:synchronize".
  Strings frames;
  /// Likewise, of calls that may as well be computing, such as a backward pass.
  Strings computing_frames;
  /// For a call into C, which leaves no frame: what the user's own line says. Letter case does not matter.
  Strings calls;
  /// For a framework whose compiled functions may have any name: a part of its libraries' path. In a process that has
  /// loaded one, any call into C that waits for a lock counts.
  Strings libraries;
};

enum class RankWait : std::uint8_t {
  none,
  perhaps,  // Or it computes.
  collective,
};

class WaitingCalls {
 public:
  explicit WaitingCalls(WaitSigns signs) : signs_(std::move(signs)) {}

  /// Whether that process's stack ends in a call that waits for other ranks. It may read the innermost frame's file.
  RankWait wait_in(const Stack& stack, pid_t pid);

 private:
  bool has_library(pid_t pid);

  WaitSigns signs_;
  std::map<Frame, bool> lines_;
  std::map<pid_t, bool> has_library_;
};

}  // namespace muster
