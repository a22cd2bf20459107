#include "process/filters.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "muster/text.hpp"

#include "base/fd.hpp"
#include "base/files.hpp"

namespace muster {
namespace {

using PipeId = std::uint64_t;

// The pipe or FIFO that a link in /proc leads to, if it is one. A mount is not asked, since it may not answer.
std::optional<PipeId> pipe_behind(const fs::path& link) {
  struct statx status{};
  if (::statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) != 0) return std::nullopt;
  if (!S_ISFIFO(status.stx_mode)) return std::nullopt;
  return status.stx_ino;
}

std::optional<PipeId> input_pipe_of(pid_t pid) { return pipe_behind(cat("/proc/", pid, "/fd/0")); }

// `descriptors` is a pattern for their numbers.
void add_pipes_of(pid_t pid, const char* descriptors, std::set<PipeId>& pipes) {
  for (const fs::path& link : entries_like(cat("/proc/", pid, "/fd"), descriptors)) {
    if (const std::optional<PipeId> pipe = pipe_behind(link)) pipes.insert(*pipe);
  }
}

}  // namespace

bool is_filter(pid_t pid) {
  const std::optional<PipeId> pipe = input_pipe_of(pid);
  return pipe && pipe != input_pipe_of(::getpid());
}

std::set<pid_t> filters_behind(const std::vector<pid_t>& sources, const std::vector<pid_t>& candidates) {
  std::set<PipeId> fed;
  for (const pid_t source : sources) add_pipes_of(source, "[12]", fed);
  std::map<pid_t, PipeId> inputs;
  for (const pid_t candidate : candidates) {
    if (const std::optional<PipeId> pipe = input_pipe_of(candidate)) inputs[candidate] = *pipe;
  }
  std::set<pid_t> filters;
  const auto is_fed = [&](const auto& input) { return fed.contains(input.second) && !filters.contains(input.first); };
  for (auto next = std::ranges::find_if(inputs, is_fed); next != inputs.end();
       next = std::ranges::find_if(inputs, is_fed)) {
    filters.insert(next->first);
    add_pipes_of(next->first, "*", fed);  // `tee >(gzip)` writes to more than its stdout.
  }
  return filters;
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
