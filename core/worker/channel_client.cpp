#include "worker/channel_client.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "io/network.hpp"

namespace muster {
namespace {

Error closed() { return {exit_status::unavailable, "the connection closed between this worker and its replica"}; }

}  // namespace

ChannelClient::ChannelClient(const std::string& path) : socket_(connect_unix(path)) {}

Strings ChannelClient::ask(const channel::Request& request, Duration timeout) const {
  const std::string frame = wire::frame(request);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t count = ::send(fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) throw closed();
    if (count > 0) rest.remove_prefix(static_cast<std::size_t>(count));
  }

  constexpr int poll_ms = 1000;
  std::string received;
  std::array<char, 16384> chunk{};
  for (const auto deadline = Clock::now() + timeout; Clock::now() < deadline;) {
    pollfd readable{fd(), POLLIN, 0};
    if (::poll(&readable, 1, poll_ms) <= 0) continue;
    const ssize_t count = ::recv(fd(), chunk.data(), chunk.size(), 0);
    if (count <= 0) throw closed();
    received.append(chunk.data(), static_cast<std::size_t>(count));
    std::string_view view = received;
    if (const auto answer = wire::unframe(view, channel::largest_message)) return wire::decode<Strings>(*answer);
  }
  throw Error(exit_status::unavailable,
              cat("the other ranks did not answer within ", duration_text(timeout), " (--join-timeout)"));
}

}  // namespace muster
