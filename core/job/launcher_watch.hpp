#pragma once

#include "io/event_loop.hpp"
#include "plan/framework.hpp"

namespace muster {

/// Looks in /proc for what the start-up hook has missed, since a script can get rid of the hook. It only reads, and
/// does so on a thread of its own, because reading about a process can wait for that process's disk.
class LauncherWatch {
 public:
  /// A launcher that runs without having asked.
  struct Stray {
    int copy = 0;
    LauncherClaim claim;
  };

  struct Findings {
    std::vector<Stray> strays;       // Each is told once.
    bool is_port_used = false;       // Something has met on the job's port.
    bool serves_rendezvous = false;  // A process outside any launcher has one of the framework's rendezvous threads.
    int look = 0;                    // The last call of look_now() that came before these.
  };

  /// `port` is the one on which the workers would meet. `found` is called on the loop, until this is destroyed.
  /// `copies` has the number of each copy of the command, by its pid.
  LauncherWatch(EventLoop& loop, const Framework& framework, std::map<pid_t, int> copies, int port,
                std::function<void(const Findings&)> found);
  LauncherWatch(const LauncherWatch&) = delete;
  LauncherWatch& operator=(const LauncherWatch&) = delete;
  ~LauncherWatch();

  /// While the workers are in their world, there is nothing to look for.
  void pause(bool is_paused);
  /// Has `found` called soon, whatever there is to find. Returns the number that those findings will have.
  int look_now();

 private:
  struct Shared;
  class Scanner;

  std::shared_ptr<Shared> shared_;
};

}  // namespace muster
