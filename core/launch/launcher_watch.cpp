#include "launch/launcher_watch.hpp"

#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <set>

#include "base/thread.hpp"
#include "io/network.hpp"
#include "process/process_tree.hpp"

namespace muster {
namespace {

// mpirun can come and go within a second, and mostly does so at the start. A launcher in Python lasts for longer.
constexpr Duration first_period = 5s;
constexpr Duration first_interval = 100ms;
constexpr Duration later_interval = 500ms;
constexpr Duration thorough_interval = 10s;
// Listing the machine's connections takes milliseconds. The kernel lists a closed one for a minute, so none is missed.
constexpr Duration port_interval = 40s;
// The hook takes a launcher over before that has imported anything.
constexpr Duration longest_start_up = 1s;

bool has_hook_on_path(const Environment& env) { return contains(value_of(env, "PYTHONPATH"), python_hook_folder); }

}  // namespace

struct LauncherWatch::Shared {
  std::function<void(const ScanFindings&)> found;  // Only the loop touches this.
  std::mutex mutex;
  std::condition_variable changed;
  bool is_paused = false;
  bool is_over = false;
  int scans = 0;
};

class LauncherWatch::Scanner {
 public:
  Scanner(const Signs& signs, std::map<pid_t, int> copies, int port)
      : recognise_(signs.recognise),
        rendezvous_threads_(signs.rendezvous_threads),
        port_(port),
        copies_(copies),
        copy_of_(std::move(copies)) {}

  void run(EventLoop& loop, const std::shared_ptr<Shared>& shared) {
    const auto start = Clock::now();
    auto next_thorough = start + first_period;
    int scans = 0;
    std::unique_lock lock(shared->mutex);
    while (true) {
      const Duration interval = Clock::now() < start + first_period ? first_interval : later_interval;
      const bool is_asked =
          shared->changed.wait_for(lock, interval, [&] { return shared->is_over || shared->scans > scans; });
      if (shared->is_over) return;
      if (shared->is_paused && !is_asked) continue;
      scans = shared->scans;
      lock.unlock();

      const bool is_thorough = is_asked || Clock::now() >= next_thorough;
      if (is_thorough) next_thorough = Clock::now() + thorough_interval;
      ScanFindings findings = scan(is_thorough);
      const bool needs_port = is_asked || !findings.unhooked.empty() || !findings.serving_rendezvous.empty();
      if (needs_port || Clock::now() >= next_port_look_) look_at_port();
      findings.is_port_used = is_port_used_;
      findings.scan = scans;
      lock.lock();
      if (!shared->is_over && (is_thorough || !findings.unhooked.empty())) {
        loop.post([shared, findings] {
          if (shared->found) shared->found(findings);
        });
      }
    }
  }

 private:
  ScanFindings scan(bool is_thorough) {
    ScanFindings findings;
    const std::vector<ProcessInfo> ours = own_processes();
    if (ours.empty()) return findings;
    // An earlier program may have had the port's number within the last minute.
    if (!old_connections_) old_connections_ = connections_on(port_);
    for (const ProcessInfo& process : ours) {
      const bool has_children = std::ranges::count(ours, process.pid, &ProcessInfo::parent) > 0;
      if (settled_.contains(process.parent)) settled_.insert(process.pid);
      if (!settled_.contains(process.pid)) inspect(process, has_children, findings);
      if (is_thorough && !settled_.contains(process.pid) && serves_rendezvous(process.pid))
        findings.serving_rendezvous.insert(copy_of_.at(process.pid));
      if (process.state == 'R' || process.state == 'D') findings.busy.insert(copy_of_.at(process.pid));
    }
    return findings;
  }

  void look_at_port() {
    if (!old_connections_ || is_port_used_) return;
    is_port_used_ = !std::ranges::includes(*old_connections_, connections_on(port_));
    next_port_look_ = Clock::now() + port_interval;
  }

  // An orphan comes to the supervisor, and is known by its session or from an earlier look. Parents come first.
  std::vector<ProcessInfo> own_processes() {
    std::set<pid_t> in_use;
    std::vector<ProcessInfo> ours;
    for (const ProcessInfo& process : process_tree(::getpid(), settled_)) {
      in_use.insert({process.pid, process.session});
      for (const pid_t relative : {process.pid, process.parent, process.session}) {
        if (!copy_of_.contains(relative)) continue;
        copy_of_.try_emplace(process.pid, copy_of_.at(relative));
        ours.push_back(process);
        break;
      }
    }
    // A number may be given to another process. The copies' own stay, since they also stand for their sessions.
    std::erase_if(settled_, [&](pid_t pid) { return !in_use.contains(pid); });
    std::erase_if(copy_of_,
                  [&](const auto& entry) { return !in_use.contains(entry.first) && !copies_.contains(entry.first); });
    return ours;
  }

  void inspect(const ProcessInfo& process, bool has_children, ScanFindings& findings) {
    const Strings argv = process_arguments(process.pid);
    const bool is_held_by_hook = argv.size() > 2 && argv[0].ends_with("/muster") && argv[1] == "launcher";
    if (is_held_by_hook) ++findings.launchers_starting;
    const auto launcher = recognise_(argv);
    if (!launcher || process.is_fork) return;
    const Environment env = process_environment(process.pid);
    if (env.empty()) return;  // It is ending, or in the middle of an exec.
    if (env.contains(launcher_variable)) {
      settled_.insert(process.pid);
      return;
    }
    const bool may_have_hook = launcher->spans_nodes() && has_hook_on_path(env);
    if (may_have_hook && !has_children && process.cpu_time < longest_start_up) {
      ++findings.launchers_starting;
      return;
    }

    settled_.insert(process.pid);
    try {
      findings.unhooked.push_back(
          {copy_of_.at(process.pid), launcher->claim_of(argv, env, cat("/proc/", process.pid, "/cwd"))});
    } catch (const Error&) {
      return;  // The launcher will fail on its configuration file too.
    }
  }

  [[nodiscard]] bool serves_rendezvous(pid_t pid) const {
    if (rendezvous_threads_.empty()) return false;
    const Strings names = thread_names(pid);
    if (std::ranges::find_first_of(names, rendezvous_threads_) == names.end()) return false;
    // The hook would have told of a world, so there this is a store with some other use.
    return !has_hook_on_path(process_environment(pid));
  }

  LauncherRecogniser recognise_;
  Strings rendezvous_threads_;
  int port_;
  std::optional<std::set<std::string>> old_connections_;
  bool is_port_used_ = false;
  Clock::time_point next_port_look_ = Clock::now() + port_interval;
  std::map<pid_t, int> copies_;
  std::map<pid_t, int> copy_of_;
  std::set<pid_t> settled_;  // The launchers that have been dealt with, with all below them.
};

// The thread is never joined, since it may be stuck in a read. It holds all that it needs, and the loop lasts for good.
LauncherWatch::LauncherWatch(EventLoop& loop, const Signs& signs, std::map<pid_t, int> copies, int port,
                             std::function<void(const ScanFindings&)> found)
    : shared_(std::make_shared<Shared>()) {
  shared_->found = std::move(found);
  start_thread([&loop, shared = shared_, scanner = Scanner(signs, std::move(copies), port)]() mutable {
    scanner.run(loop, shared);
  });
}

LauncherWatch::~LauncherWatch() {
  shared_->found = nullptr;
  const std::scoped_lock lock(shared_->mutex);
  shared_->is_over = true;
  shared_->changed.notify_one();
}

void LauncherWatch::pause(bool is_paused) {
  const std::scoped_lock lock(shared_->mutex);
  shared_->is_paused = is_paused;
}

int LauncherWatch::scan_now() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->changed.notify_one();
  return ++shared_->scans;
}

}  // namespace muster
