#include "peers.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "settings.hpp"

namespace stand_in {
namespace {

using Length = std::uint64_t;

constexpr int longest_wait_ms = 5;

// An abstract address, which leaves no file behind when a rank is killed.
sockaddr_un address_of(const std::string& meeting, int rank) {
  sockaddr_un address{.sun_family = AF_UNIX};
  muster::cat(meeting, '-', rank).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return address;
}

muster::Fd open_socket(int flags) {
  muster::Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  if (socket.get() < 0) broken_rule("cannot open a socket: ", muster::errno_text());
  return socket;
}

// What is still to come of the length or, once that is whole, of the message.
std::size_t bytes_missing(const std::string& received) {
  if (received.size() < sizeof(Length)) return sizeof(Length) - received.size();
  Length length = 0;
  std::memcpy(&length, received.data(), sizeof length);
  return sizeof length + length - received.size();
}

}  // namespace

Peers::Peers(std::string meeting, int rank, int size)
    : meeting_(std::move(meeting)), rank_(rank), listener_(open_socket(SOCK_NONBLOCK)), links_(size) {
  const sockaddr_un address = address_of(meeting_, rank);
  if (::bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    broken_rule("two processes joined the communicator as rank ", rank);
  ::listen(listener_.get(), size);
}

bool Peers::connect() {
  if (connect_to_lower_ranks()) accept_higher_ranks();
  const auto connected = std::ranges::count_if(links_, [](const Link& link) { return static_cast<bool>(link.socket); });
  if (connected == std::ssize(links_) - 1) return true;
  pollfd newcomer{listener_.get(), POLLIN, 0};
  ::poll(&newcomer, 1, longest_wait_ms);
  return false;
}

bool Peers::connect_to_lower_ranks() {
  for (int rank = 0; rank < rank_; ++rank) {
    if (links_[rank].socket) continue;
    muster::Fd socket = open_socket(0);
    const sockaddr_un address = address_of(meeting_, rank);
    if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return false;
    ::send(socket.get(), &rank_, sizeof rank_, MSG_NOSIGNAL);
    links_[rank].socket = std::move(socket);
  }
  return true;
}

void Peers::accept_higher_ranks() {
  while (muster::Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    int rank = 0;
    if (::recv(socket.get(), &rank, sizeof rank, MSG_WAITALL) == sizeof rank)
      links_.at(rank).socket = std::move(socket);
  }
}

void Peers::begin_exchange(const std::string& message) {
  const Length length = message.size();
  frame_ = std::string(reinterpret_cast<const char*>(&length), sizeof length) + message;
  for (Link& link : links_) {
    link.sent = 0;
    link.received.clear();
  }
  links_[rank_].sent = frame_.size();
  links_[rank_].received = frame_;
}

// Moves what the socket takes or holds right now. Returns false if the peer has gone.
bool Peers::transfer(Link& link) const {
  while (link.sent < frame_.size()) {
    const ssize_t count =
        ::send(link.socket.get(), &frame_[link.sent], frame_.size() - link.sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) return false;
    if (count < 0) break;
    link.sent += count;
  }
  while (const std::size_t missing = bytes_missing(link.received)) {
    const std::size_t had = link.received.size();
    link.received.resize(had + missing);
    const ssize_t count = ::recv(link.socket.get(), &link.received[had], missing, MSG_DONTWAIT);
    link.received.resize(had + std::max<ssize_t>(count, 0));
    if (count <= 0) return count < 0 && errno == EAGAIN;
  }
  return true;
}

Peers::Progress Peers::continue_exchange() {
  while (true) {
    std::vector<pollfd> unfinished;
    for (Link& link : links_) {
      if (!transfer(link)) return Progress::peer_lost;
      pollfd awaited{link.socket.get(), 0, 0};
      if (link.sent < frame_.size()) awaited.events |= POLLOUT;
      if (bytes_missing(link.received) > 0) awaited.events |= POLLIN;
      if (awaited.events != 0) unfinished.push_back(awaited);
    }
    if (unfinished.empty()) return Progress::done;
    if (::poll(unfinished.data(), unfinished.size(), longest_wait_ms) <= 0) return Progress::waiting;
  }
}

std::string_view Peers::message_of(int rank) const {
  return std::string_view(links_.at(rank).received).substr(sizeof(Length));
}

}  // namespace stand_in
