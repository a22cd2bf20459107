#include "process/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <cstdlib>

namespace muster {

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
