#include "io/unix_listener.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/workers_folder.hpp"
#include "io/network.hpp"

namespace muster {
namespace {

// /proc/net/unix shows every user the path to which a socket was bound.
Fd listen_at(const fs::path& path) {
  constexpr mode_t for_all = 0666;
  if (!has_secret_name(path.parent_path())) return listen_unix(path);
  const Fd folder(::open(path.parent_path().c_str(), O_PATH | O_CLOEXEC));
  Fd socket = listen_unix(cat("/proc/self/fd/", folder.get(), '/', path.filename().native()));
  ::chmod(path.c_str(), for_all);
  return socket;
}

}  // namespace

UnixListener::UnixListener(EventLoop& loop, std::string path, std::function<void(Fd)> accepted, Starved starved)
    : loop_(loop), path_(std::move(path)), accepted_(std::move(accepted)), starved_(std::move(starved)) {
  listen();
}

UnixListener::~UnixListener() { ::unlink(path_.c_str()); }

void UnixListener::listen() {
  Fd socket = listen_at(path_);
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
