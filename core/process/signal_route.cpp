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
// An interpreter below a program is a program too if it has a handler, since its parent may be a mere wrapper.
#include "process/signal_route.hpp"

#include <csignal>
#include <set>

namespace muster {
namespace {

// bash with a trap on EXIT catches every fatal signal, only to run that trap and die. Nobody traps this one by name.
bool has_trap_for(const ProcessInfo& shell, int signal) { return shell.catches(signal) && !shell.catches(SIGVTALRM); }

bool is_program(const ClassifiedProcess& process, int signal, bool is_below_program) {
  if (!process.info.catches(signal)) return false;
  if (is_below_program) return process.kind == ProcessKind::interpreter && !process.info.is_fork;
  return process.kind != ProcessKind::shell && process.kind != ProcessKind::wrapper &&
         process.kind != ProcessKind::helper;
}

}  // namespace

SignalRoute route_signal(const std::vector<ClassifiedProcess>& tree, int signal, bool ends_job) {
  SignalRoute route;
  std::set<pid_t> programs_and_below;
  for (const ClassifiedProcess& process : tree) {
    const ProcessInfo& info = process.info;
    if (info.has_ended()) continue;
    const bool is_below_program = programs_and_below.contains(info.parent);
    const bool is_outer_shell = process.kind == ProcessKind::shell && !is_below_program;
    if (is_below_program) programs_and_below.insert(info.pid);
    if (is_program(process, signal, is_below_program)) {
      programs_and_below.insert(info.pid);
      route.programs.push_back(info.pid);
    } else if (is_outer_shell && ends_job) {
      route.shells.push_back(info.pid);
    } else if (is_outer_shell && has_trap_for(info, signal)) {
      route.programs.push_back(info.pid);
    } else {
      route.spared.push_back(info.pid);
    }
  }
  return route;
}

SignalRoute route_signal(pid_t worker, ProcessClassifier classify, int signal, bool ends_job) {
  std::vector<ClassifiedProcess> tree;
  for (const ProcessInfo& info : session_tree(worker))
    tree.push_back({info, classify(info.name, process_arguments(info.pid))});
  return route_signal(tree, signal, ends_job);
}

}  // namespace muster
