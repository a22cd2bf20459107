#include "io/unix_listener.hpp"

#include "io/network.hpp"

namespace muster {

UnixListener::UnixListener(EventLoop& loop, std::string path, std::function<void(Fd)> accepted, Starved starved)
    : loop_(loop), path_(std::move(path)), accepted_(std::move(accepted)), starved_(std::move(starved)) {
  listen();
}

UnixListener::~UnixListener() { ::unlink(path_.c_str()); }

void UnixListener::listen() {
  Fd socket = listen_unix(path_);
  accepting_.reset();
  socket_ = std::move(socket);
  accepting_ = accept_all(loop_, socket_, accepted_, starved_);
}

bool UnixListener::restore() {
  if (::access(path_.c_str(), F_OK) == 0) return false;
  try {
    listen();
  } catch (const Error&) {
    return false;  // Its folder may be in the middle of being removed. The next call will tell.
  }
  return true;
}

}  // namespace muster
