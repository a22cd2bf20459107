#include "process/filters.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "muster/text.hpp"

#include "base/fd.hpp"

namespace muster {
namespace {

// The pipe or FIFO that is its input, if it is one. A mount is not asked, since it may not answer.
std::optional<std::uint64_t> input_pipe_of(pid_t pid) {
  struct statx status{};
  const std::string input = cat("/proc/", pid, "/fd/0");
  if (::statx(AT_FDCWD, input.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) != 0) return std::nullopt;
  if (!S_ISFIFO(status.stx_mode)) return std::nullopt;
  return status.stx_ino;
}

}  // namespace

bool is_filter(pid_t pid) {
  const std::optional<std::uint64_t> pipe = input_pipe_of(pid);
  return pipe && pipe != input_pipe_of(::getpid());
}

// Kernels call the wait for input pipe_wait, pipe_read or anon_pipe_read.
bool is_filter_at_work(const ProcessInfo& process) {
  if (!is_filter(process.pid)) return false;
  const std::string function = kernel_wait(process.pid);
  return !function.ends_with("pipe_read") && function != "pipe_wait";
}

bool has_unread_input(pid_t pid) {
  if (!is_filter(pid)) return false;
  const std::string input = cat("/proc/", pid, "/fd/0");
  const Fd pipe(::open(input.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  int unread = 0;
  return pipe && ::ioctl(pipe.get(), FIONREAD, &unread) == 0 && unread > 0;
}

}  // namespace muster
