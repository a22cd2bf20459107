#pragma once

#include <string>

#include "base/fd.hpp"
#include "io/event_loop.hpp"

namespace muster {

/// A connected socket that never blocks. It may be destroyed from within its own callbacks.
class Stream {
 public:
  /// Takes at most one message off the front of `received`. It is called again for as long as it takes something.
  /// Throwing an Error closes the stream, with that as the reason.
  using Consumer = std::function<void(std::string_view& received)>;
  using Closed = std::function<void(const std::string& reason)>;

  /// The reason when the other side has ended the connection in the orderly way.
  static constexpr const char* closed_by_peer = "the connection closed";

  Stream(EventLoop& loop, Fd socket, Consumer consumer, Closed closed);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  /// Sends what it can now and the rest later. A failure shows as the stream's closing.
  void send(std::string_view bytes);
  /// The other side then reads the end of the stream. It can still send.
  void end_when_sent();
  /// Whether TCP is having to send something again, since the other machine has not acknowledged it.
  [[nodiscard]] bool is_retransmitting() const;
  /// Gives the socket up, and calls back no more. What has been received or is unsent is dropped.
  Fd release();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace muster
