#include "process/stream_writer.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/fd.hpp"
#include "base/thread.hpp"

namespace muster {
namespace {

constexpr std::size_t largest_write = 65536;
constexpr int interrupting_signal = SIGURG;  // It is ignored by default, so nobody else relies on it.

// Whole lines are written where possible, so that another writer to the same file does not land inside one.
std::size_t next_write_size(std::string_view bytes) {
  if (bytes.size() <= largest_write) return bytes.size();
  const auto line_end = bytes.rfind('\n', largest_write - 1);
  return line_end == std::string_view::npos ? largest_write : line_end + 1;
}

void allow_interruptions() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {};
  ::sigaction(interrupting_signal, &action, nullptr);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, interrupting_signal);
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

struct Written {
  std::size_t bytes = 0;
  int error = 0;  // One that another try would meet again.
};

Written write_some(int fd, std::string_view bytes) {
  // Others may write to the same file at an offset of their own, as after `>log 2>log`, or `>log 2>&1` under gVisor.
  ::lseek(fd, 0, SEEK_END);
  const ssize_t count = ::write(fd, bytes.data(), next_write_size(bytes));
  if (count >= 0) return {.bytes = static_cast<std::size_t>(count)};
  if (errno == EINTR) return {};
  if (errno != EAGAIN) return {.error = errno};
  pollfd writable{fd, POLLOUT, 0};
  ::poll(&writable, 1, -1);
  return {};
}

}  // namespace

void StreamWriter::write(int fd, std::string bytes, Author author) {
  const std::size_t size = bytes.size();
  if (size == 0) return;
  {
    const std::scoped_lock lock(mutex_);
    if (!thread_) thread_ = start_thread([self = shared_from_this()] { self->write_until_closed(); });
    pending_ += size;
    pieces_.push_back({fd, std::move(bytes), 0, size, author});
  }
  changed_.notify_all();
}

void StreamWriter::write_until_closed() {
  allow_interruptions();
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return loop_ == nullptr || !pieces_.empty(); });
    if (loop_ == nullptr) return;
    Piece& piece = pieces_.front();
    const std::string_view bytes = piece.rest();
    lock.unlock();
    const Written done = write_some(piece.fd, bytes);
    lock.lock();
    written_ += done.bytes;
    // The piece may have been cut short meanwhile.
    std::size_t used = std::min(done.bytes, piece.rest().size());
    if (done.error != 0) {
      used = piece.rest().size();
      loss_.has_reader_left = done.error == EPIPE;
      lose(piece, loss_.has_reader_left ? "its reader has left" : errno_text(done.error));
    }
    piece.begin += used;
    pending_ -= used;
    if (piece.rest().empty()) pieces_.pop_front();
    notify_if_drained();
  }
}

void StreamWriter::lose(const Piece& piece, const std::string& reason) {
  const std::string_view bytes = piece.rest();
  if (piece.author == Author::child) loss_.has_childs_output = true;
  if (loss_.bytes == 0) loss_.reason = reason;
  loss_.bytes += bytes.size();
  loss_.lines += std::ranges::count(bytes, '\n');
}

void StreamWriter::notify_if_drained() {
  if (pending_ > 0 || loop_ == nullptr) return;
  changed_.notify_all();
  for (Callback& callback : waiting_) loop_->post(std::move(callback));
  waiting_.clear();
}

void StreamWriter::when_drained(Callback callback) {
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(std::move(callback));
  notify_if_drained();
}

void StreamWriter::wait_until_drained(Duration patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [this] { return pending_ == 0; });
}

void StreamWriter::interrupt() {
  const std::scoped_lock lock(mutex_);
  if (thread_ && loop_ != nullptr) ::pthread_kill(*thread_, interrupting_signal);
}

void StreamWriter::drop_queue(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (pieces_.empty()) return;
  for (const Piece& piece : pieces_) lose(piece, reason);
  pieces_.erase(pieces_.begin() + 1, pieces_.end());
  Piece& begun = pieces_.front();
  pending_ = begun.rest().find('\n') + 1;
  begun.end = begun.begin + pending_;
}

void StreamWriter::close() {
  const std::scoped_lock lock(mutex_);
  loop_ = nullptr;
  changed_.notify_all();
}

std::size_t StreamWriter::pending() const {
  const std::scoped_lock lock(mutex_);
  return pending_;
}

std::uint64_t StreamWriter::written() const {
  const std::scoped_lock lock(mutex_);
  return written_;
}

StreamWriter::Loss StreamWriter::loss() const {
  const std::scoped_lock lock(mutex_);
  return loss_;
}

}  // namespace muster
