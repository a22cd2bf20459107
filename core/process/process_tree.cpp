#include "process/process_tree.hpp"

#include <sys/socket.h>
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

Strings read_zero_separated(pid_t pid, const char* file) {
  const std::string bytes = read_file(cat("/proc/", pid, '/', file), std::size_t{8} << 20U).value_or("");
  Strings items;
  for (std::size_t at = 0; at < bytes.size(); at += items.back().size() + 1) items.emplace_back(bytes.c_str() + at);
  return items;
}

bool is_own_namespace() {
  std::error_code error;
  return fs::read_symlink("/proc/self", error) == cat(::getpid());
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
  const std::string where = kernel_wait(pid);
  return cat(name, " (pid ", pid, ") is ", known == states.end() ? "idle" : known->second,
             where.empty() ? "" : " in " + where);
}

std::vector<pid_t> all_pids() {
  if (!is_own_namespace()) return {};
  std::error_code error;
  std::vector<pid_t> pids;
  for (fs::directory_iterator entry("/proc", error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (const auto pid = parse_integer(entry->path().filename().native())) pids.push_back(static_cast<pid_t>(*pid));
  }
  return pids;
}

// From "41 (python) S 40 ...", where the name may hold anything. proc(5) numbers the fields from 1.
std::optional<ProcessInfo> process_info(pid_t pid) {
  constexpr std::size_t state = 3;
  constexpr std::size_t parent = 4;
  constexpr std::size_t group = 5;
  constexpr std::size_t session = 6;
  constexpr std::size_t flags = 9;
  constexpr std::size_t user_ticks = 14;
  constexpr std::size_t system_ticks = 15;
  constexpr std::size_t threads = 20;
  constexpr std::size_t resident_pages = 24;
  constexpr std::size_t ignored_signals = 33;
  constexpr std::size_t caught_signals = 34;
  constexpr std::size_t exit_code = 52;
  constexpr std::uint64_t forked_without_exec = 0x40;

  const std::string stat = read_file(cat("/proc/", pid, "/stat")).value_or("");
  const auto open = stat.find('(');
  const auto close = stat.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  const Strings fields = split(std::string_view(stat).substr(close + 1), " ");
  if (fields.size() <= caught_signals - state) return std::nullopt;
  const auto number = [&](std::size_t field) { return parse_integer(fields[field - state]).value_or(0); };
  const std::int64_t ticks = number(user_ticks) + number(system_ticks);
  return ProcessInfo{.pid = pid,
                     .parent = static_cast<pid_t>(number(parent)),
                     .state = fields.front().front(),
                     .name = stat.substr(open + 1, close - open - 1),
                     .group = static_cast<pid_t>(number(group)),
                     .session = static_cast<pid_t>(number(session)),
                     .threads = static_cast<int>(number(threads)),
                     .is_fork = (static_cast<std::uint64_t>(number(flags)) & forked_without_exec) != 0,
                     .cpu_time = Duration(1s) * ticks / ::sysconf(_SC_CLK_TCK),
                     .resident_bytes = number(resident_pages) * ::sysconf(_SC_PAGESIZE),
                     .caught_signals = static_cast<std::uint64_t>(number(caught_signals)),
                     .ignored_signals = static_cast<std::uint64_t>(number(ignored_signals)),
                     .wait_status = fields.size() > exit_code - state ? static_cast<int>(number(exit_code)) : 0};
}

// gVisor leaves these fields at 0, and has no such line in the status file.
bool shows_signal_handlers() {
  static const bool shows = contains(read_file("/proc/self/status").value_or("SigCgt"), "SigCgt");
  return shows;
}

Strings process_arguments(pid_t pid) { return read_zero_separated(pid, "cmdline"); }

Environment process_environment(pid_t pid) {
  Environment env;
  for (const std::string& setting : read_zero_separated(pid, "environ")) {
    const std::size_t equals = setting.find('=');
    if (equals != std::string::npos) env.emplace(setting.substr(0, equals), setting.substr(equals + 1));
  }
  return env;
}

std::string memory_map(pid_t pid) {
  return read_file(cat("/proc/", pid, "/maps"), std::size_t{32} << 20U).value_or("");
}

std::string kernel_wait(pid_t pid) {
  const std::string function = read_file(cat("/proc/", pid, "/wchan")).value_or("");
  return function == "0" ? "" : function;
}

Strings thread_names(pid_t pid) {
  Strings names;
  for (const fs::path& thread : entries_like(cat("/proc/", pid, "/task"), "*"))
    names.emplace_back(trim(read_file(thread / "comm").value_or("")));
  return names;
}

// Reading every process on the machine is slow, so the kernel's lists of children are used if it was built with them.
std::vector<ProcessInfo> process_tree(pid_t root, const std::set<pid_t>& leaves) {
  std::error_code absent;
  if (!is_own_namespace() || !fs::exists("/proc/thread-self/children", absent)) return scan_process_tree(root);
  std::vector<ProcessInfo> tree;
  if (const auto info = process_info(root)) tree.push_back(*info);
  for (std::size_t at = 0; at < tree.size(); ++at) {
    if (leaves.contains(tree[at].pid)) continue;
    for (const fs::path& thread : entries_like(cat("/proc/", tree[at].pid, "/task"), "*")) {
      for (const std::string& child : split(read_file(thread / "children").value_or(""), " ")) {
        if (const auto info = process_info(static_cast<pid_t>(parse_integer(child).value_or(0)))) tree.push_back(*info);
      }
    }
  }
  return tree;
}

std::vector<ProcessInfo> scan_process_tree(pid_t root) {
  std::vector<ProcessInfo> tree;
  std::multimap<pid_t, ProcessInfo> by_parent;
  for (const pid_t pid : all_pids()) {
    const std::optional<ProcessInfo> info = process_info(pid);
    if (!info) continue;
    if (pid == root) {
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

bool is_at_or_below(pid_t pid, pid_t ancestor) {
  constexpr int deepest = 256;
  for (int depth = 0; depth < deepest && pid > 0 && pid != ancestor; ++depth)
    pid = process_info(pid).value_or(ProcessInfo{}).parent;
  return pid == ancestor;
}

void signal_tree(pid_t root, int signal) {
  for (const ProcessInfo& process : process_tree(root)) {
    if (process.pid != ::getpid()) ::kill(process.pid, signal);
  }
}

bool kill_remaining_descendants() {
  if (!has_children()) return false;
  signal_tree(::getpid(), SIGKILL);
  return true;
}

bool kill_descendants_outside(const std::set<pid_t>& sessions) {
  if (sessions.empty()) return kill_remaining_descendants();
  bool has_any = false;
  std::set<pid_t> spared = sessions;
  for (const ProcessInfo& process : process_tree(::getpid())) {
    if (spared.contains(process.session) || spared.contains(process.parent)) spared.insert(process.pid);
    if (process.pid == ::getpid() || spared.contains(process.pid)) continue;
    // One that has just ended may have left children that this look has missed, so it counts.
    if (::waitpid(process.pid, nullptr, WNOHANG) != process.pid) ::kill(process.pid, SIGKILL);
    has_any = true;
  }
  return has_any;
}

void kill_descendants() {
  const auto deadline = Clock::now() + time_to_die;
  while (kill_remaining_descendants() && Clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

bool is_from_own_job(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  return peer.uid == ::geteuid() || is_at_or_below(peer.pid, ::getpid());
}

}  // namespace muster
