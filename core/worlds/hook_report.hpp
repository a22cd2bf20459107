#pragma once

#include "base/time.hpp"
#include "worlds/world_news.hpp"

namespace muster {

/// What the start-up hook has seen one of its processes do.
struct HookReport {
  /// Nothing if the process only begins to run a launcher, or imports a framework. `given` is filled in only below a
  /// launcher.
  std::optional<message::WorldNews> news;
  int pid = 0;
  bool is_piped = false;              // A shell's pipeline will lose its exit status, so the hook keeps that in a file.
  bool may_join = false;              // It has only imported a framework so far.
  bool may_be_killed = false;         // The program or the script may end it when it has no more use for it.
  bool reads_size = false;            // It leaves the size of its world to WORLD_SIZE.
  Strings listens_on;                 // The addresses of its TCP listeners.
  Strings peers;                      // The addresses to which it has TCP connections, other than to its own children.
  std::optional<Duration> time_left;  // Until a `timeout` above it stops it.
};

/// Throws an input error if the text is no JSON.
HookReport read_hook_report(std::string_view json);

}  // namespace muster
