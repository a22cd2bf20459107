#include "process/output.hpp"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace muster {
namespace {

constexpr std::size_t congestion_bytes = std::size_t{1} << 20U;
constexpr std::size_t largest_write = 65536;
constexpr Duration longest_stall = 1min;

// Whole lines are written where possible, so that another writer to the same file does not land inside one.
std::size_t next_write_size(std::string_view bytes) {
  if (bytes.size() <= largest_write) return bytes.size();
  const auto line_end = bytes.rfind('\n', largest_write - 1);
  return line_end == std::string_view::npos ? largest_write : line_end + 1;
}

}  // namespace

struct Output::Queue {
  struct Piece {
    int fd;
    std::string bytes;
  };

  void write_until_closed() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [this] { return loop == nullptr || !pieces.empty(); });
      if (loop == nullptr) return;
      const Piece piece = std::move(pieces.front());
      pieces.pop_front();
      lock.unlock();
      write_piece(piece);
      lock.lock();
      pending -= piece.bytes.size();
      if (pending == 0 && loop != nullptr) notify_drained();
    }
  }

  void write_piece(const Piece& piece) {
    for (std::string_view rest = piece.bytes; !rest.empty();) {
      const ssize_t count = ::write(piece.fd, rest.data(), next_write_size(rest));
      if (count >= 0) {
        rest.remove_prefix(static_cast<std::size_t>(count));
        ++progress;
      } else if (errno == EAGAIN) {
        pollfd writable{piece.fd, POLLOUT, 0};
        ::poll(&writable, 1, -1);
      } else if (errno != EINTR) {
        return;  // The reader has gone. That is no reason to end the job.
      }
    }
  }

  void notify_drained() {
    changed.notify_all();
    for (Callback& callback : waiting) loop->post(std::move(callback));
    waiting.clear();
  }

  std::mutex mutex;
  std::condition_variable changed;
  EventLoop* loop = nullptr;  // null once the Output is gone
  std::deque<Piece> pieces;
  std::vector<Callback> waiting;
  std::atomic<std::size_t> pending = 0;
  std::atomic<std::uint64_t> progress = 0;
};

Output::Output(EventLoop& loop) : loop_(loop), queue_(std::make_shared<Queue>()) {
  queue_->loop = &loop;
  // The thread is detached, since it may be stuck in a write when we have to exit.
  std::thread([queue = queue_] { queue->write_until_closed(); }).detach();
}

Output::~Output() {
  const std::scoped_lock lock(queue_->mutex);
  queue_->loop = nullptr;
  queue_->changed.notify_all();
}

void Output::write(int fd, std::string bytes) {
  if (bytes.empty()) return;
  const std::scoped_lock lock(queue_->mutex);
  queue_->pending += bytes.size();
  queue_->pieces.push_back({fd, std::move(bytes)});
  queue_->changed.notify_all();
}

bool Output::congested() const { return queue_->pending > congestion_bytes; }

void Output::when_drained(Callback callback) {
  const std::scoped_lock lock(queue_->mutex);
  queue_->waiting.push_back(std::move(callback));
  if (queue_->pending == 0) queue_->notify_drained();
}

void Output::flush_now() {
  std::unique_lock lock(queue_->mutex);
  queue_->changed.wait_for(lock, longest_stall, [this] { return queue_->pending == 0; });
}

void Output::flush(Callback callback) {
  when_drained(std::move(callback));
  stall_check_ = loop_.every(longest_stall, [this, seen = queue_->progress.load()]() mutable {
    const std::uint64_t progress = queue_->progress;
    const bool is_stalled = progress == seen;
    seen = progress;
    if (!is_stalled) return;
    const std::scoped_lock lock(queue_->mutex);
    queue_->notify_drained();
  });
}

}  // namespace muster
