#include "watch/waiting_calls.hpp"

#include "base/files.hpp"
#include "process/process_tree.hpp"

namespace muster {
namespace {

// Without its comment, which may say anything.
std::string code_on_line(const fs::path& file, int number) {
  constexpr std::size_t longest_source = std::size_t{16} << 20U;
  std::error_code absent;
  if (number < 1 || !fs::is_regular_file(file, absent)) return "";
  const std::string source = read_file(file, longest_source).value_or("");
  std::size_t begin = 0;
  for (int skipped = 1; skipped < number; ++skipped) {
    begin = source.find('\n', begin) + 1;
    if (begin == 0) return "";
  }
  return source.substr(begin, source.find_first_of("#\n", begin) - begin);
}

}  // namespace

RankWait WaitingCalls::wait_in(const Stack& stack, pid_t pid) {
  // A framework may wait by means of Python's own locks and queues.
  const auto caller = std::ranges::find_if_not(stack, &Frame::is_in_standard_library);
  if (caller == stack.end()) return RankWait::none;
  const std::string with_function = cat(caller->file, ':', caller->function);
  const auto is_this_frame = [&](const std::string& sign) {
    return caller->file.ends_with(sign) || with_function.ends_with(sign);
  };
  if (std::ranges::any_of(signs_.frames, is_this_frame)) return RankWait::collective;
  if (std::ranges::any_of(signs_.computing_frames, is_this_frame)) return RankWait::perhaps;
  if (caller != stack.begin()) return RankWait::none;
  if (contains(kernel_wait(pid), "futex") && has_library(pid)) return RankWait::perhaps;
  if (!caller->is_users()) return RankWait::none;

  const auto [known, is_new] = lines_.try_emplace(*caller, false);
  if (is_new) {
    const std::string code = upper(code_on_line(fs::path(cat("/proc/", pid, "/cwd")) / caller->file, caller->line));
    known->second =
        std::ranges::any_of(signs_.calls, [&](const std::string& call) { return contains(code, upper(call)); });
  }
  return known->second ? RankWait::collective : RankWait::none;
}

bool WaitingCalls::has_library(pid_t pid) {
  const auto [known, is_new] = has_library_.try_emplace(pid, false);
  if (is_new) {
    const std::string map = memory_map(pid);
    known->second = std::ranges::any_of(signs_.libraries, [&](const std::string& path) { return contains(map, path); });
  }
  return known->second;
}

}  // namespace muster
