// A signal to a worker's whole process group would kill the helpers that its program needs in order to save. One to the
// first process alone would be swallowed by a wrapper shell. So it goes to the program: the topmost process that has a
// handler for it, other than a shell or a wrapper.
//
//   bash train.sh                 gets a signal that ends the job, so that it runs no further command
//   |- tee log                    is spared, or the program's next print would fail
//   `- torchrun train.py          is spared, since it would signal its workers' whole groups
//      `- python train.py         has a handler, and is the program
//         `- python train.py      is a data loader's process, and is spared
//
// An interpreter below a program is a program too if it has a handler, since its parent may be a mere wrapper. An
// interpreter above one, and without a handler, counts as a shell unless it may be passing the program's output on.
#include "process/signal_route.hpp"

#include <unistd.h>

#include <csignal>
#include <set>

#include "base/files.hpp"
#include "process/spawn.hpp"

namespace muster {
namespace {

// bash with a trap on EXIT catches every fatal signal, only to run that trap and die. Nobody traps SIGVTALRM by name,
// so that gives it away, and the script's text then decides. bash keeps its script open as file 255.
bool has_trap_for(const ProcessInfo& shell, int signal) {
  if (!shell.catches(signal)) return false;
  if (!shell.catches(SIGVTALRM)) return true;
  std::string script = join(process_arguments(shell.pid), "\n");
  const fs::path file = cat("/proc/", shell.pid, "/fd/255");
  std::error_code absent;
  if (fs::is_regular_file(file, absent)) script += cat('\n', read_file(file).value_or(""));
  const std::string name = signal_name(signal).substr(std::size("SIG") - 1);
  return std::ranges::any_of(split(script, "\n"), [&](const std::string& line) {
    return contains(line, "trap ") && contains(line, name) && !trim(line).starts_with('#');
  });
}

bool has_own_pipes(pid_t pid) {
  return std::ranges::any_of(entries_like(cat("/proc/", pid, "/fd"), "*"), [](const fs::path& link) {
    std::error_code gone;
    const fs::file_type type = fs::status(link, gone).type();
    const bool is_standard = parse_integer(link.filename().native()).value_or(0) <= STDERR_FILENO;
    return !is_standard && (type == fs::file_type::fifo || type == fs::file_type::socket);
  });
}

bool is_program(const ProcessInfo& process, ProcessKind kind, int signal, bool is_below_program) {
  if (!process.catches(signal)) return false;
  if (!is_below_program)
    return kind != ProcessKind::shell && kind != ProcessKind::wrapper && kind != ProcessKind::helper;
  // A fork has inherited its handlers, and every Python has one for SIGINT.
  const bool has_asked = kind == ProcessKind::interpreter || (kind == ProcessKind::offshoot && signal != SIGINT);
  return has_asked && !process.is_fork;
}

}  // namespace

SignalRoute route_signal(pid_t worker, ProcessClassifier classify, int signal, bool ends_job) {
  SignalRoute route;
  std::set<pid_t> programs_and_below;
  std::map<pid_t, pid_t> parents;
  std::set<pid_t> scripts;
  std::map<pid_t, std::size_t> depths;
  for (const ProcessInfo& process : session_tree(worker)) {
    if (process.has_ended()) continue;
    depths[process.pid] = depths[process.parent] + 1;
    parents[process.pid] = process.parent;
    const ProcessKind kind = classify(process.name, process_arguments(process.pid));
    const bool is_below_program = programs_and_below.contains(process.parent);
    const bool is_outer_shell = kind == ProcessKind::shell && !is_below_program;
    if (is_below_program) programs_and_below.insert(process.pid);
    if (is_program(process, kind, signal, is_below_program)) {
      programs_and_below.insert(process.pid);
      route.programs.push_back(process.pid);
    } else if (is_outer_shell && ends_job) {
      route.shells.push_back(process.pid);
    } else if (is_outer_shell && has_trap_for(process, signal)) {
      route.programs.push_back(process.pid);
    } else {
      route.spared.push_back(process.pid);
      if (kind == ProcessKind::interpreter && !is_below_program && ends_job) scripts.insert(process.pid);
    }
  }
  for (const pid_t program : route.programs) {
    for (pid_t above = program; parents.contains(above); above = parents.at(above)) {
      if (scripts.erase(above) == 0 || has_own_pipes(above)) continue;
      std::erase(route.spared, above);
      route.shells.push_back(above);
    }
  }
  // A script would go on in the moment between the end of the shell that it waits for and its own signal.
  std::ranges::sort(route.shells, {}, [&](pid_t pid) { return depths.at(pid); });
  return route;
}

}  // namespace muster
