#pragma once

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/event_loop.hpp"

namespace muster {

enum class Author : std::uint8_t { muster, child };

/// A queue of output for one file, pipe or terminal, and the thread that writes it. The thread shares the ownership,
/// since it may be stuck in a write when the process has to exit.
class StreamWriter : public std::enable_shared_from_this<StreamWriter> {
 public:
  struct Loss {
    std::uint64_t bytes = 0;
    std::uint64_t lines = 0;
    std::string reason;  // Of the first.
    bool has_reader_left = false;
    bool has_childs_output = false;
  };

  explicit StreamWriter(EventLoop& loop) : loop_(&loop) {}

  /// `fd` is any descriptor of that file.
  void write(int fd, std::string bytes, Author author);
  /// Calls back on the loop when nothing is left to write.
  void when_drained(Callback callback);
  void wait_until_drained(Duration patience);

  /// Ends a write that is waiting, so that what the reader has taken of it shows in written(). The rest follows.
  void interrupt();
  /// Counts what is queued as lost, but for the end of a line that has been begun.
  void drop_queue(const std::string& reason);
  /// Nothing more is written or called back.
  void close();

  [[nodiscard]] std::size_t pending() const;
  [[nodiscard]] std::uint64_t written() const;
  [[nodiscard]] Loss loss() const;

 private:
  struct Piece {
    [[nodiscard]] std::string_view rest() const { return std::string_view(bytes).substr(begin, end - begin); }

    int fd;
    std::string bytes;
    std::size_t begin;
    std::size_t end;
    Author author;
  };

  void write_until_closed();
  void lose(const Piece& piece, const std::string& reason);
  void notify_if_drained();

  mutable std::mutex mutex_;  // guards everything below
  std::condition_variable changed_;
  EventLoop* loop_;  // null once closed
  std::optional<pthread_t> thread_;
  std::deque<Piece> pieces_;  // Only the thread removes the first, whose bytes it reads without the lock.
  std::vector<Callback> waiting_;
  std::size_t pending_ = 0;
  std::uint64_t written_ = 0;
  Loss loss_;
};

}  // namespace muster
