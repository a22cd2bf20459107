#include "process/shell_traps.hpp"

#include <csignal>

#include "base/files.hpp"
#include "process/spawn.hpp"

namespace muster {
namespace {

// Its arguments, which may hold the text of -c, and its script. bash keeps that open as file 255, and dash as file 10.
Strings script_lines(pid_t shell) {
  std::string script = join(process_arguments(shell), "\n");
  for (const int descriptor : {255, 10}) {
    const fs::path file = cat("/proc/", shell, "/fd/", descriptor);
    std::error_code absent;
    if (fs::is_regular_file(file, absent)) script += cat('\n', read_file(file).value_or(""));
  }
  Strings lines = split(script, "\n");
  std::erase_if(lines, [](const std::string& line) { return trim(line).starts_with('#'); });
  return lines;
}

bool mentions_trap(pid_t shell, const std::string& condition) {
  return std::ranges::any_of(script_lines(shell), [&](const std::string& line) {
    return contains(line, "trap ") && contains(line, condition);
  });
}

// Such as "TERM".
std::string short_name(int signal) { return signal_name(signal).substr(std::size("SIG") - 1); }

// These all send SIGTERM: `kill $pid`, `kill -TERM $pid`, `kill -s SIGTERM $pid`, `kill -15 $pid` and `kill -- -$$`.
bool mentions_kill(pid_t shell, int signal) {
  Strings words = split(join(script_lines(shell), " "), " \t;'\"");
  words.resize(words.size() + 2);  // The two words after a `kill` are read, and it may be the last.
  for (std::size_t at = 0; at + 2 < words.size(); ++at) {
    if (words[at] != "kill" && words[at] != "pkill") continue;
    const bool has_name = words[at + 1].starts_with('-') && words[at + 1] != "--";
    const std::string& name = words[at + 1] == "-s" ? words[at + 2] : words[at + 1];
    const bool is_that_signal = name.ends_with(short_name(signal)) || name == cat('-', signal) || contains(name, "$");
    if (has_name ? is_that_signal : signal == SIGTERM) return true;
  }
  return false;
}

}  // namespace

// bash with a trap on EXIT catches every fatal signal, only to run that trap and die. Nobody traps SIGVTALRM by name,
// so that gives it away, and the script's text then decides.
bool has_trap_for(const ProcessInfo& shell, int signal) {
  if (shows_signal_handlers()) {
    if (!shell.catches(signal)) return false;
    if (!shell.catches(SIGVTALRM)) return true;
  }
  return mentions_trap(shell.pid, short_name(signal));
}

bool would_disturb_save(const ProcessInfo& shell, int signal) {
  if (has_trap_for(shell, signal)) return mentions_kill(shell.pid, signal);
  return shows_signal_handlers() ? shell.catches(SIGVTALRM) : mentions_trap(shell.pid, "EXIT");
}

}  // namespace muster
