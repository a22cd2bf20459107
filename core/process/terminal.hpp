#pragma once

#include <termios.h>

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

/// Puts our terminal's settings back at the end, since a worker that is killed at a prompt leaves its echo off.
class SavedTerminal {
 public:
  SavedTerminal();
  SavedTerminal(const SavedTerminal&) = delete;
  SavedTerminal& operator=(const SavedTerminal&) = delete;
  ~SavedTerminal();

 private:
  std::optional<termios> settings_;
};

/// Gives a pseudo-terminal the size that our own has now.
void copy_window_size(const Fd& terminal);

}  // namespace muster
