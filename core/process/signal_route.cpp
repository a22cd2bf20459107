// A signal to a worker's whole process group would kill the helpers that its program needs in order to save. One to the
// first process alone would be swallowed by a wrapper shell. So it goes to the program: the topmost process that has a
// handler for it, other than a shell or a wrapper.
//
//   bash train.sh                 gets a signal that ends the job, so that it runs no further command
//   |- gzip                       is spared in spite of its handler, or the program's next print would fail
//   |- bash upload.sh             is spared, since it is not above the program
//   `- torchrun train.py          is spared, since it would signal its workers' whole groups
//      `- python train.py         has a handler, and is the program
//         `- python train.py      is a data loader's process, and is spared
//
// An interpreter below a program is a program too if it has a handler, since its parent may be a mere wrapper. An
// interpreter above one, and without a handler, counts as a shell unless it may be passing the program's output on.
//
// Under gVisor, /proc shows no handlers. A process that could be the program is then taken to have one. If it has none,
// it dies of the signal, as it would have with its whole group.
#include "process/signal_route.hpp"

#include <unistd.h>

#include <csignal>
#include <set>
#include <utility>

#include "base/files.hpp"
#include "process/filters.hpp"
#include "process/shell_traps.hpp"

namespace muster {
namespace {

bool has_own_pipes(pid_t pid) {
  return std::ranges::any_of(entries_like(cat("/proc/", pid, "/fd"), "*"), [](const fs::path& link) {
    std::error_code gone;
    const fs::file_type type = fs::status(link, gone).type();
    const bool is_standard = parse_integer(link.filename().native()).value_or(0) <= STDERR_FILENO;
    return !is_standard && (type == fs::file_type::fifo || type == fs::file_type::socket);
  });
}

class Router {
 public:
  Router(ProcessClassifier classify, int signal, bool ends_job)
      : classify_(classify), signal_(signal), ends_job_(ends_job) {}

  // Its parent must have been added before it.
  void add(const ProcessInfo& process) {
    Node& node = nodes_.emplace(process.pid, describe(process)).first->second;
    const bool is_outer_shell = node.kind == ProcessKind::shell && !node.is_below_program;
    if (is_program(process, node)) {
      node.is_program = true;
      route_.programs.push_back(process.pid);
    } else if (is_outer_shell && ends_job_) {
      route_.shells.push_back(process.pid);
    } else if (is_outer_shell && takes_as_shell(process, node)) {
      route_.programs.push_back(process.pid);
    } else {
      route_.spared.push_back(process.pid);
    }
  }

  SignalRoute finish() {
    if (route_.programs.size() > 1) spare_filters_of_programs();
    if (route_.is_unwanted()) leave_it_to_traps();
    if (ends_job_ && !route_.is_unwanted()) {
      sort_shells_out();
      for (const pid_t program : route_.programs) stop_scripts_above(program);
    }
    // A script would go on in the moment between the end of the shell that it waits for and its own signal.
    std::ranges::sort(route_.shells, {}, [this](pid_t pid) { return nodes_.at(pid).depth; });
    return std::move(route_);
  }

 private:
  struct Node {
    ProcessInfo process;
    Strings argv;
    ProcessKind kind = ProcessKind::other;
    int depth = 0;
    bool is_fork = false;
    bool is_below_program = false;
    bool is_below_trap = false;
    bool is_program = false;
    bool has_trap = false;
  };

  [[nodiscard]] Node describe(const ProcessInfo& process) const {
    Node node{.process = process, .argv = process_arguments(process.pid), .is_fork = process.is_fork};
    node.kind = classify_(process.name, node.argv);
    const auto found = nodes_.find(process.parent);
    if (found == nodes_.end()) return node;
    const Node& parent = found->second;
    node.depth = parent.depth + 1;
    node.is_below_program = parent.is_program || parent.is_below_program;
    node.is_below_trap = parent.has_trap || parent.is_below_trap;
    if (!shows_signal_handlers()) node.is_fork = node.argv == parent.argv;
    // The handlers that were read are the shell's, even if the arguments are by now those of the command that it
    // starts.
    if (node.is_fork && parent.kind == ProcessKind::shell) node.kind = ProcessKind::shell;
    return node;
  }

  [[nodiscard]] bool has_handler(const ProcessInfo& process, const Node& node) const {
    if (shows_signal_handlers()) return process.catches(signal_);
    // A signal that a shell traps is the shell's, and a guess must not kill its command with it.
    if (node.is_below_trap || node.kind == ProcessKind::offshoot) return false;
    return node.kind == ProcessKind::interpreter || !is_filter(process.pid);
  }

  [[nodiscard]] bool is_program(const ProcessInfo& process, const Node& node) const {
    const ProcessKind kind = node.kind;
    if (!has_handler(process, node)) return false;
    if (!node.is_below_program)
      return kind != ProcessKind::shell && kind != ProcessKind::wrapper && kind != ProcessKind::helper;
    // A fork has inherited its handlers, and every Python has one for SIGINT.
    const bool has_asked = kind == ProcessKind::interpreter || (kind == ProcessKind::offshoot && signal_ != SIGINT);
    return has_asked && !node.is_fork;
  }

  // A shell forks before it starts a command. The fork has the shell's handlers for a moment, and dies of the signal
  // once it has dropped them.
  bool takes_as_shell(const ProcessInfo& process, Node& node) const {
    if (node.is_fork && node.is_below_trap) return false;
    node.has_trap = has_trap_for(process, signal_);
    return node.has_trap;
  }

  void spare_filters_of_programs() {
    std::vector<pid_t> pids;
    for (const auto& [pid, node] : nodes_) pids.push_back(pid);
    const std::set<pid_t> filters = filters_behind(route_.programs, pids);
    const auto is_filter_of_program = [&](pid_t pid) { return filters.contains(pid); };
    if (std::ranges::all_of(route_.programs, is_filter_of_program)) return;
    std::ranges::copy_if(route_.programs, std::back_inserter(route_.spared), is_filter_of_program);
    std::erase_if(route_.programs, is_filter_of_program);
  }

  // A trap may have its own way to stop a program without a handler, as `trap 'kill -USR1 $!; wait' TERM` has.
  void leave_it_to_traps() {
    const auto stops_its_program = [this](pid_t pid) {
      const ProcessInfo& shell = nodes_.at(pid).process;
      return waits_for_script_in_background(pid) && has_trap_for(shell, signal_) && !would_disturb_save(shell, signal_);
    };
    const auto shell = std::ranges::find_if(route_.shells, stops_its_program);
    if (shell == route_.shells.end()) return;
    route_.programs.push_back(*shell);
    route_.shells.erase(shell);
  }

  // A shell puts its trap off while a command runs in the foreground. It starts the others with SIGQUIT ignored.
  [[nodiscard]] bool waits_for_script_in_background(pid_t shell) const {
    bool has_script = false;
    for (const auto& [pid, node] : nodes_) {
      if (node.process.parent != shell) continue;
      if (!node.process.ignores(SIGQUIT)) return false;
      if (node.kind == ProcessKind::interpreter) has_script = true;
    }
    return has_script;
  }

  void sort_shells_out() {
    std::set<pid_t> above_programs;
    for (const pid_t program : route_.programs) {
      for (pid_t pid = program; nodes_.contains(pid); pid = nodes_.at(pid).process.parent) above_programs.insert(pid);
    }
    for (const pid_t shell : std::exchange(route_.shells, {})) {
      const Node& node = nodes_.at(shell);
      const bool is_above = above_programs.contains(shell);
      if (is_above && would_disturb_save(node.process, signal_)) route_.held.insert(shell);
      const bool has_asked = !node.is_fork && has_trap_for(node.process, signal_);
      const bool is_due = is_above || has_asked || shell == node.process.session;
      (is_due ? route_.shells : route_.spared).push_back(shell);
    }
  }

  void stop_scripts_above(pid_t program) {
    for (auto above = nodes_.find(program); above != nodes_.end(); above = nodes_.find(above->second.process.parent)) {
      const auto& [pid, node] = *above;
      const bool is_script = node.kind == ProcessKind::interpreter && !node.is_below_program;
      if (is_script && !has_own_pipes(pid) && std::erase(route_.spared, pid) > 0) route_.shells.push_back(pid);
    }
  }

  ProcessClassifier classify_;
  int signal_;
  bool ends_job_;
  std::map<pid_t, Node> nodes_;
  SignalRoute route_;
};

}  // namespace

SignalRoute route_signal(const std::vector<ProcessInfo>& processes, ProcessClassifier classify, int signal,
                         bool ends_job) {
  Router router(classify, signal, ends_job);
  for (const ProcessInfo& process : processes) {
    if (!process.has_ended()) router.add(process);
  }
  return router.finish();
}

}  // namespace muster
