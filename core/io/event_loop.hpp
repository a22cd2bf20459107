#pragma once

#include <functional>
#include <memory>

#include "base/time.hpp"

namespace boost::asio {
class io_context;
}

namespace muster {

using Callback = std::function<void()>;

/// Keeps a timer or a watch alive. Dropping it cancels, also from within its own callback.
using Subscription = std::shared_ptr<void>;

/// Boost.Asio's loop behind a header that is cheap to include. Callbacks run on the thread that calls run().
class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  virtual ~EventLoop();

  /// Returns after stop(). A callback's exception passes through, and run() may then be called again.
  void run();
  void stop();
  /// Runs the callbacks that are ready, and waits for none.
  void run_ready();

  /// The one function that other threads may call.
  void post(Callback callback);

  // Whatever runs on the loop takes its time from these three, so a test can put a clock of its own behind them.
  [[nodiscard]] virtual Clock::time_point now() const { return Clock::now(); }
  [[nodiscard]] virtual Subscription after(Duration delay, Callback callback);
  [[nodiscard]] virtual Subscription every(Duration period, Callback callback);

  /// Calls back for as long as `fd` is ready. A descriptor can have one watch, which must be dropped before it closes.
  [[nodiscard]] Subscription on_readable(int fd, Callback callback);
  [[nodiscard]] Subscription on_writable(int fd, Callback callback);

  boost::asio::io_context& context() { return *context_; }

 private:
  std::unique_ptr<boost::asio::io_context> context_;
};

}  // namespace muster
