#pragma once

#include <memory>
#include <string>

#include "io/event_loop.hpp"

namespace muster {

/// This process's stdout and stderr. A thread writes them, in order, so that a slow reader never blocks the loop.
class Output {
 public:
  explicit Output(EventLoop& loop);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  /// Always accepts. Whoever has much to write waits while congested() holds.
  void write(int fd, std::string bytes);
  [[nodiscard]] bool congested() const;

  /// Calls back on the loop when everything has been written.
  void when_drained(Callback callback);
  /// Likewise, but also if the reader takes nothing for a minute: a job's end must not wait for ever.
  void flush(Callback callback);
  /// Waits here, for when the loop no longer runs.
  void flush_now();

 private:
  struct Queue;
  EventLoop& loop_;
  std::shared_ptr<Queue> queue_;
  Subscription stall_check_;
};

}  // namespace muster
