#include "io/stream.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "muster/error.hpp"

namespace muster {

struct Stream::State : std::enable_shared_from_this<State> {
  State(EventLoop& event_loop, Fd connected, Consumer on_data, Closed on_closed)
      : loop(event_loop), socket(std::move(connected)), consumer(std::move(on_data)), closed(std::move(on_closed)) {}

  void receive() {
    const auto keep_alive = shared_from_this();  // A callback may destroy the Stream while we are still in here.
    std::array<char, 65536> chunk;
    const ssize_t count = ::recv(socket.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (count > 0) {
      received.append(chunk.data(), static_cast<std::size_t>(count));
      consume_messages();
    } else if (count == 0) {
      fail(closed_by_peer);
    } else if (errno != EAGAIN && errno != EINTR) {
      fail(errno_text());
    }
  }

  void consume_messages() {
    std::string_view rest = received;
    try {
      while (socket && !rest.empty()) {
        const std::size_t size_before = rest.size();
        consumer(rest);
        if (rest.size() == size_before) break;  // The next message has not arrived in full.
      }
    } catch (const Error& error) {
      fail(error.what());
      return;
    }
    received.erase(0, received.size() - rest.size());
  }

  void flush() {
    const ssize_t count = ::send(socket.get(), unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      unsent.erase(0, static_cast<std::size_t>(count));
    } else if (errno != EAGAIN && errno != EINTR) {
      unsent.clear();  // The connection is broken, and the next read will report that.
    }
    if (unsent.empty()) {
      writable.reset();
      if (is_ending) ::shutdown(socket.get(), SHUT_WR);
    } else if (!writable) {
      write_side = Fd(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
      if (!write_side) throw failure("cannot wait for a connection: ", errno_text());
      writable = loop.on_writable(write_side.get(), [this] { flush(); });
    }
  }

  void fail(const std::string& reason) {
    if (!socket) return;
    close();
    closed(reason);
  }

  void close() {
    readable.reset();
    writable.reset();
    write_side.close();
    socket.close();
  }

  EventLoop& loop;
  Fd socket;
  Fd write_side;  // A duplicate, since a descriptor can have only one watch.
  Consumer consumer;
  Closed closed;
  std::string received;
  std::string unsent;
  bool is_ending = false;
  Subscription readable;
  Subscription writable;
};

Stream::Stream(EventLoop& loop, Fd socket, Consumer consumer, Closed closed)
    : state_(std::make_shared<State>(loop, std::move(socket), std::move(consumer), std::move(closed))) {
  state_->readable = loop.on_readable(state_->socket.get(), [state = state_.get()] { state->receive(); });
}

Stream::~Stream() { state_->close(); }

Fd Stream::release() {
  state_->readable.reset();
  Fd socket = std::move(state_->socket);
  state_->close();
  return socket;
}

void Stream::end_when_sent() {
  state_->is_ending = true;
  if (state_->socket) state_->flush();
}

bool Stream::is_retransmitting() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (::getsockopt(state_->socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return false;
  return info.tcpi_retransmits > 0 || info.tcpi_probes > 0;
}

void Stream::send(std::string_view bytes) {
  if (!state_->socket) return;
  state_->unsent += bytes;
  if (!state_->writable) state_->flush();
}

}  // namespace muster
