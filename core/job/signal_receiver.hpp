#pragma once

#include <map>

#include "io/event_loop.hpp"
#include "process/init.hpp"

namespace muster {

/// Makes one event of a signal that a scheduler may have sent to every process of the job.
///
/// Such a signal comes twice, directly and through the init, in either order. The direct copy shows that the workers
/// have had theirs too. So the init's copy waits a moment, and counts only if no direct one comes.
class SignalReceiver {
 public:
  struct Signal {
    int number = 0;
    bool is_from_above = false;
    bool has_reached_workers = false;
  };

  SignalReceiver(EventLoop& loop, bool may_signal_every_process, std::function<void(Signal)> handle)
      : loop_(loop), may_signal_every_process_(may_signal_every_process), handle_(std::move(handle)) {}

  void receive(ReceivedSignal signal);

  /// For a stop signal that another node has had first, and that may yet reach these workers by itself. `stop` is
  /// called when it has come here too, or has had a moment to. It replaces one that still waits.
  void await_own_stop(Callback stop);
  /// Drops the one that waits.
  void cancel_wait();
  /// That signal, or 0.
  [[nodiscard]] int stop_that_reached_workers() const { return stop_that_reached_workers_; }

 private:
  void deliver(Signal signal);
  void end_wait();

  EventLoop& loop_;
  bool may_signal_every_process_;
  std::function<void(Signal)> handle_;
  std::map<int, Subscription> awaiting_direct_copy_;  // By signal.
  std::map<int, Clock::time_point> inits_copy_due_;   // Likewise.
  bool has_had_stop_signal_ = false;
  int stop_that_reached_workers_ = 0;
  Callback waiting_stop_;
  Subscription wait_deadline_;
};

}  // namespace muster
