#include "io/event_loop.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace muster {
namespace {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;

// Waits again before calling back, so that an exception does not end the subscription. The callback is shared with
// the handler, which lets the subscriber cancel, and close its descriptor, in the middle of it.
template <class Source>
void wait(const std::shared_ptr<Source>& source, const std::shared_ptr<Callback>& callback) {
  source->async_wait([weak = std::weak_ptr(source), callback](const boost::system::error_code& error) {
    // The source is held only within this block, so that a callback which drops its subscription destroys it at once.
    {
      const auto alive = weak.lock();
      if (error || !alive) return;
      if (alive->repeats) wait(alive, callback);
    }
    (*callback)();
  });
}

template <class Source>
Subscription subscribe(const std::shared_ptr<Source>& source, Callback callback) {
  wait(source, std::make_shared<Callback>(std::move(callback)));
  return source;
}

struct Timer {
  Timer(asio::io_context& context, Duration after, bool again) : timer(context), delay(after), repeats(again) {}
  void async_wait(auto handler) {
    timer.expires_after(delay);
    timer.async_wait(std::move(handler));
  }

  asio::steady_timer timer;
  Duration delay;
  bool repeats;
};

struct Watch {
  Watch(asio::io_context& context, int fd, Descriptor::wait_type type) : descriptor(context, fd), event(type) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { descriptor.release(); }
  void async_wait(auto handler) { descriptor.async_wait(event, std::move(handler)); }

  Descriptor descriptor;
  Descriptor::wait_type event;
  static constexpr bool repeats = true;
};

}  // namespace

EventLoop::EventLoop() : context_(std::make_unique<asio::io_context>(1)) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(*context_);
  context_->run();
}

void EventLoop::stop() { context_->stop(); }

void EventLoop::run_ready() {
  context_->restart();
  context_->poll();
}

void EventLoop::post(Callback callback) { asio::post(*context_, std::move(callback)); }

Subscription EventLoop::after(Duration delay, Callback callback) {
  return subscribe(std::make_shared<Timer>(*context_, delay, false), std::move(callback));
}

Subscription EventLoop::every(Duration period, Callback callback) {
  return subscribe(std::make_shared<Timer>(*context_, period, true), std::move(callback));
}

Subscription EventLoop::on_readable(int fd, Callback callback) {
  return subscribe(std::make_shared<Watch>(*context_, fd, Descriptor::wait_read), std::move(callback));
}

Subscription EventLoop::on_writable(int fd, Callback callback) {
  return subscribe(std::make_shared<Watch>(*context_, fd, Descriptor::wait_write), std::move(callback));
}

}  // namespace muster
