#include "io/unix_listener.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/files.hpp"
#include "io/network.hpp"

namespace muster {
namespace {

// /proc/net/unix shows every user the path to which a socket was bound, and the folder's name may be a secret.
Fd listen_for_any_user(const fs::path& path) {
  constexpr mode_t for_all = 0666;
  const Fd folder(::open(path.parent_path().c_str(), O_PATH | O_CLOEXEC));
  Fd socket = listen_unix(cat("/proc/self/fd/", folder.get(), '/', path.filename().native()));
  ::chmod(path.c_str(), for_all);
  return socket;
}

}  // namespace

UnixListener::UnixListener(EventLoop& loop, std::string path, std::function<void(Fd)> accepted, Starved starved,
                           Users users)
    : loop_(loop), path_(std::move(path)), accepted_(std::move(accepted)), starved_(std::move(starved)), users_(users) {
  listen();
}

UnixListener::~UnixListener() { ::unlink(path_.c_str()); }

void UnixListener::listen() {
  Fd socket = users_ == Users::any ? listen_for_any_user(path_) : listen_unix(path_);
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
