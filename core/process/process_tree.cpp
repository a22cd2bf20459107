#include "process/process_tree.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "base/files.hpp"
#include "base/time.hpp"
#include "muster/text.hpp"

namespace muster {
namespace {

// "pid (name) state parent ...", where the name may hold anything.
std::optional<ProcessInfo> read_stat(pid_t pid) {
  const std::string stat = read_file(cat("/proc/", pid, "/stat")).value_or("");
  const auto open = stat.find('(');
  const auto close = stat.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  const Strings fields = split(std::string_view(stat).substr(close + 1, 32), " ");
  if (fields.size() < 2) return std::nullopt;
  return ProcessInfo{pid, static_cast<pid_t>(parse_integer(fields[1]).value_or(0)), fields[0][0],
                     stat.substr(open + 1, close - open - 1)};
}

// Those that have ended are reaped on the way.
bool has_children() {
  pid_t reaped = 0;
  do reaped = ::waitpid(-1, nullptr, WNOHANG);
  while (reaped > 0);
  return reaped == 0;
}

}  // namespace

std::string ProcessInfo::text() const {
  static const std::map<char, const char*> states = {{'R', "running"}, {'S', "sleeping"}, {'D', "waiting for a device"},
                                                     {'T', "stopped"}, {'t', "traced"},   {'Z', "dead"}};
  const auto known = states.find(state);
  const std::string where = read_file(cat("/proc/", pid, "/wchan")).value_or("");
  return cat(name, " (pid ", pid, ") is ", known == states.end() ? "idle" : known->second,
             where.size() > 1 ? " in " + where : "");
}

std::vector<ProcessInfo> process_tree(pid_t root) {
  std::error_code error;
  // A /proc of another PID namespace has other numbers, and signalling by them would hit strangers.
  if (fs::read_symlink("/proc/self", error) != cat(::getpid())) return {};
  std::vector<ProcessInfo> tree;
  std::multimap<pid_t, ProcessInfo> by_parent;
  for (fs::directory_iterator entry("/proc", error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const auto pid = parse_integer(entry->path().filename().native());
    const auto info = pid ? read_stat(static_cast<pid_t>(*pid)) : std::nullopt;
    if (!info) continue;
    if (info->pid == root) {
      tree.push_back(*info);
    } else {
      by_parent.emplace(info->parent, *info);
    }
  }
  for (std::size_t at = 0; at < tree.size(); ++at) {
    const auto [first, last] = by_parent.equal_range(tree[at].pid);
    for (auto child = first; child != last; ++child) tree.push_back(child->second);
  }
  return tree;
}

void signal_tree(pid_t root, int signal) {
  for (const ProcessInfo& process : process_tree(root)) {
    if (process.pid != ::getpid()) ::kill(process.pid, signal);
  }
}

void kill_descendants() {
  const auto deadline = Clock::now() + 3s;
  while (has_children() && Clock::now() < deadline) {
    signal_tree(::getpid(), SIGKILL);
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace muster
