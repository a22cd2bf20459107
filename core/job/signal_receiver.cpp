#include "job/signal_receiver.hpp"

#include <utility>

namespace muster {
namespace {

constexpr Duration between_copies = 300ms;
constexpr Duration between_nodes = 2s;

}  // namespace

void SignalReceiver::receive(ReceivedSignal signal) {
  const int number = signal.number;
  if (!may_signal_every_process_ || !signal.is_from_above) {
    deliver({number, signal.is_from_above});
    return;
  }
  if (signal.is_direct) {
    const bool is_second_copy = awaiting_direct_copy_.erase(number) > 0;
    if (!is_second_copy) inits_copy_due_[number] = loop_.now() + between_copies;
    deliver({.number = number, .is_from_above = true, .has_reached_workers = true});
    return;
  }
  const auto due = inits_copy_due_.extract(number);
  if ((due && loop_.now() <= due.mapped()) || awaiting_direct_copy_.contains(number)) return;
  awaiting_direct_copy_[number] = loop_.after(between_copies, [this, number] {
    awaiting_direct_copy_.erase(number);
    deliver({.number = number, .is_from_above = true});
  });
}

void SignalReceiver::deliver(Signal signal) {
  const bool is_stop = signal.number != SIGUSR1 && signal.number != SIGUSR2;
  if (is_stop) has_had_stop_signal_ = true;
  if (is_stop && signal.has_reached_workers) stop_that_reached_workers_ = signal.number;
  handle_(signal);
  if (is_stop) end_wait();
}

void SignalReceiver::await_own_stop(Callback stop) {
  waiting_stop_ = std::move(stop);
  if (may_signal_every_process_ && !has_had_stop_signal_) {
    wait_deadline_ = loop_.after(between_nodes, [this] { end_wait(); });
  } else {
    end_wait();
  }
}

void SignalReceiver::cancel_wait() { waiting_stop_ = nullptr; }

void SignalReceiver::end_wait() {
  if (const Callback stop = std::exchange(waiting_stop_, nullptr)) stop();
}

}  // namespace muster
