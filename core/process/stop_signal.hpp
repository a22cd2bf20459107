// Sending signals to a worker's processes. signal_route.hpp decides who gets them.
#pragma once

#include "process/descendants.hpp"
#include "process/signal_route.hpp"

namespace muster {

/// For a signal that ends nothing. It goes to the program among the session's processes, or else to the whole group.
void forward_signal(const Descendants& descendants, pid_t session, ProcessClassifier classify, int signal);

/// Signals those processes, but no filter, since a process that is saving would die of its next line without one.
/// Returns those that have had the signal and do not ignore it.
std::vector<ProcessInfo> signal_all_but_filters(const std::vector<ProcessInfo>& processes, int signal);

/// The signal that stops one command, which leads a session. No process gets it twice.
class StopSignal {
 public:
  StopSignal(pid_t session, int signal) : StopSignal(session, signal, signal) {}
  /// The program gets `signal`, and the processes around it get `for_others`.
  StopSignal(pid_t session, int signal, int for_others)
      : session_(session), for_program_(signal), for_others_(for_others) {}

  /// Signals the program and the shells above it. If no process has a handler, that is the same as send_to_all.
  void send_to_program(const Descendants& descendants, ProcessClassifier classify);
  /// In place of that, if another has sent the signal to every process.
  void follow_delivery(const Descendants& descendants, ProcessClassifier classify);
  void send_to_all(const Descendants& descendants);
  /// For when the program has ended: signals the shells that would have disturbed its save.
  void send_to_held();
  /// For a little later: signals what was spared for its sake, unless that has lost its parent since.
  void send_to_spared(const Descendants& descendants);

  [[nodiscard]] bool is_program_alive();
  /// Whether any process that has had the signal is still there, and so may be acting on it.
  [[nodiscard]] bool is_any_alive();

 private:
  pid_t session_;
  int for_program_;
  int for_others_;
  SignalRoute route_;
  std::vector<ProcessInfo> others_;  // They have had the signal, and are not the program.
};

}  // namespace muster
