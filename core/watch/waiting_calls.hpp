#pragma once

#include <map>

#include "topology/stack.hpp"

namespace muster {

/// How a framework's stack looks while it waits for other ranks.
struct WaitSigns {
  /// The end of a file's path, and perhaps a function after a colon, as in "torch/cuda/__init__.py:synchronize".
  Strings frames;
  /// For a call into C, which leaves no frame: what the user's own line says. Letter case does not matter.
  Strings calls;
};

class WaitingCalls {
 public:
  explicit WaitingCalls(WaitSigns signs) : signs_(std::move(signs)) {}

  /// Whether the stack ends in a call that waits for other ranks. It may read the innermost frame's file, which is
  /// looked for in `folder` if its path is relative.
  bool is_in_one(const Stack& stack, const std::string& folder);

 private:
  WaitSigns signs_;
  std::map<Frame, bool> lines_;
};

}  // namespace muster
