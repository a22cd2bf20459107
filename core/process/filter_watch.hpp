#pragma once

#include "io/event_loop.hpp"
#include "process/filters.hpp"

namespace muster {

/// Lets the filters of one command's output finish: after the command has exited, and when it is being stopped.
class FilterWatch {
 public:
  struct Context {
    EventLoop& loop;
    pid_t session;
    /// The bytes of output that have come so far, and whether more is being kept waiting for a slow reader.
    std::function<std::uint64_t()> bytes_written;
    std::function<bool()> is_held_back;
  };

  explicit FilterWatch(Context context) : context_(std::move(context)) {}

  /// `handler` is told the name of a filter that is ended while it is at work, once at most.
  void on_cut_off(std::function<void(const std::string& name)> handler) { cut_off_ = std::move(handler); }

  /// Calls back when no filter is at work, when none has shown any for a few seconds, or after `patience`. That is
  /// longer for a slow reader if `waits_for_reader`. The callback comes at once if there is nothing to wait for.
  void await(Duration patience, bool waits_for_reader, Callback callback);
  [[nodiscard]] bool is_waiting() const { return waiting_ != nullptr; }

  /// Signals those that are no filters now, and the filters once the command has gone and the output has dried up.
  void signal_filters_last(const std::set<pid_t>& pids, int signal);
  /// Call it before the command's processes are killed.
  void note_end();

 private:
  [[nodiscard]] bool is_any_at_work(Duration waited) const;
  /// It changes for as long as the filters do anything.
  [[nodiscard]] std::uint64_t activity() const;

  Context context_;
  std::function<void(const std::string&)> cut_off_;
  Subscription waiting_;
  Subscription stopping_;
};

}  // namespace muster
