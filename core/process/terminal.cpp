#include "process/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <cstdlib>

namespace muster {
namespace {

// A pager that reads our output has settings of its own, and so has the shell while we are in the background.
bool has_terminal_to_itself() { return ::isatty(STDOUT_FILENO) == 1 && ::tcgetpgrp(STDIN_FILENO) == ::getpgrp(); }

}  // namespace

SavedTerminal::SavedTerminal() {
  termios settings{};
  if (has_terminal_to_itself() && ::tcgetattr(STDIN_FILENO, &settings) == 0) settings_ = settings;
}

SavedTerminal::~SavedTerminal() {
  if (settings_ && has_terminal_to_itself()) ::tcsetattr(STDIN_FILENO, TCSANOW, &*settings_);
}

std::optional<Terminal> Terminal::open() {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  Fd ours(::posix_openpt(flags));
  if (!ours || ::unlockpt(ours.get()) != 0) return std::nullopt;
  Fd theirs(::ioctl(ours.get(), TIOCGPTPEER, flags));
  termios settings{};
  if (!theirs || ::tcgetattr(theirs.get(), &settings) != 0) return std::nullopt;
  settings.c_oflag &= ~OPOST;  // The real terminal adds the carriage returns.
  ::tcsetattr(theirs.get(), TCSANOW, &settings);
  copy_window_size(ours);
  return Terminal{std::move(ours), std::move(theirs)};
}

void copy_window_size(const Fd& terminal) {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) ::ioctl(terminal.get(), TIOCSWINSZ, &size);
}

}  // namespace muster
