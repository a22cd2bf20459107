#include "process/filters.hpp"

#include <unistd.h>

#include "base/files.hpp"
#include "muster/text.hpp"

namespace muster {
namespace {

// Such as "pipe:[4711]". The link is not followed, since it may lead to a mount that does not answer.
std::string input_of(pid_t pid) {
  std::error_code gone;
  return fs::read_symlink(cat("/proc/", pid, "/fd/0"), gone);
}

}  // namespace

std::vector<ProcessInfo> descendants_in_session(pid_t session) {
  std::vector<ProcessInfo> members = process_tree(::getpid());
  std::erase_if(members, [&](const ProcessInfo& process) { return process.session != session || process.has_ended(); });
  return members;
}

bool is_filter(pid_t pid) {
  const std::string input = input_of(pid);
  return input.starts_with("pipe:") && input != input_of(::getpid());
}

// Kernels call it pipe_wait, pipe_read or anon_pipe_read.
bool awaits_input(pid_t filter) {
  const std::string function = kernel_wait(filter);
  return function.ends_with("pipe_read") || function == "pipe_wait";
}

}  // namespace muster
