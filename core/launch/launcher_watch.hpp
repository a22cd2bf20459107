#pragma once

#include "io/event_loop.hpp"
#include "launch/launcher.hpp"

namespace muster {

/// Looks in /proc for what the start-up hook has missed, since a script can get rid of the hook. It only reads, and
/// does so on a thread of its own, because reading about a process can wait for that process's disk.
class LauncherWatch {
 public:
  struct Signs {
    LauncherRecogniser recognise = nullptr;
    Strings rendezvous_threads;
  };

  /// `port` is the one on which the workers would meet. `found` is called on the loop, until this is destroyed.
  /// `copies` has the number of each copy of the command, by its pid.
  LauncherWatch(EventLoop& loop, const Signs& signs, std::map<pid_t, int> copies, int port,
                std::function<void(const ScanFindings&)> found);
  LauncherWatch(const LauncherWatch&) = delete;
  LauncherWatch& operator=(const LauncherWatch&) = delete;
  ~LauncherWatch();

  /// While the workers are in their world, there is nothing to look for.
  void pause(bool is_paused);
  /// Has `found` called soon, whatever there is to find. Returns the number that those findings will have.
  int scan_now();

 private:
  struct Shared;
  class Scanner;

  std::shared_ptr<Shared> shared_;
};

}  // namespace muster
