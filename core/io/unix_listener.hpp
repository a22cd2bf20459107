#pragma once

#include "io/tcp.hpp"

namespace muster {

/// Hands over the connections to a socket at a path, which it removes at the end of its life. See accept_all.
class UnixListener {
 public:
  /// Whose processes may connect, if they can reach its folder.
  enum class Users : std::uint8_t { own, any };

  UnixListener(EventLoop& loop, std::string path, std::function<void(Fd)> accepted, Starved starved = nullptr,
               Users users = Users::own);
  UnixListener(const UnixListener&) = delete;
  UnixListener& operator=(const UnixListener&) = delete;
  ~UnixListener();

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Listens anew if the socket has been removed, and returns whether it has done so.
  bool restore();

 private:
  void listen();

  EventLoop& loop_;
  std::string path_;
  std::function<void(Fd)> accepted_;
  Starved starved_;
  Users users_;
  Fd socket_;
  Subscription accepting_;
};

}  // namespace muster
