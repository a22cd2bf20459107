#pragma once

#include <optional>

#include "base/fd.hpp"

namespace muster {

/// A pseudo-terminal of the size of our own, which passes on what is written to it unchanged.
struct Terminal {
  /// Nothing if the system has none to give.
  static std::optional<Terminal> open();

  Fd ours;
  Fd theirs;
};

/// Gives a pseudo-terminal the size that our own has now.
void copy_window_size(const Fd& terminal);

}  // namespace muster
