#pragma once

#include <sys/types.h>

#include <functional>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/time.hpp"

namespace muster {

struct Command {
  Strings argv;
  Environment env;
  bool reads_stdin = false;
  bool shares_output = false;         // it writes to our stdout and stderr, and not to the pipes
  int output_fd = -1;                 // takes the place of both of those
  std::vector<int> cpus;              // empty: the parent's
  int inherited_fd = -1;              // stays open in the child, under the same number
  std::string folder;                 // "" for the parent's
  std::function<void()> before_exec;  // runs in the child; what it throws goes to the child's stderr
  Duration time_to_start = 5s;        // see spawn
  std::vector<int> ignored_signals;   // from its start
  bool gets_terminal = false;         // see Child::spawn_below
};

struct Pipe {
  Pipe();
  Fd read;
  Fd write;
};

struct Spawned {
  pid_t pid = 0;  // also its session and process group
  Fd out;
  Fd err;
};

/// Starts a command in a session of its own, with default handling of other signals. It is killed if the calling thread
/// ends. Throws with status 127 if there is no such program, and 126 if it cannot run. If that is not known within the
/// command's time_to_start, it returns, and the process later exits with that status and the reason on its stderr.
Spawned spawn(const Command& command);

/// Makes this process run the command, with its arguments and variables. Throws as spawn does.
[[noreturn]] void replace_process(const Command& command);

/// How a process ended.
struct Exit {
  int code = 0;
  int signal = 0;

  static Exit from_wait_status(int wait_status);
  [[nodiscard]] int status() const { return signal == 0 ? code : exit_status::after_signal(signal); }
  /// "exited with status 3" or "was killed by SIGKILL".
  [[nodiscard]] std::string text() const;
};

std::string signal_name(int signal);

/// Lifts this process's limit on open files, which a leader of many replicas needs. Children get the old one back.
void raise_open_file_limit();

}  // namespace muster
