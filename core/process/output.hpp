#pragma once

#include "process/stream_writer.hpp"

namespace muster {

/// This process's stdout and stderr. Threads write them, so that neither holds up the loop or the other. If both are
/// the same file they share a thread, which keeps their order.
class Output {
 public:
  using Warn = std::function<void(const std::string&)>;

  explicit Output(EventLoop& loop);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  /// `warn` is told of a stream that has stalled or lost something, and is expected to write to stderr.
  void on_trouble(Warn warn) { warn_ = std::move(warn); }

  /// Always accepts. Whoever has much to write waits while congested() holds.
  void write(int fd, std::string bytes, Author author) { stream_of(fd).writer->write(fd, std::move(bytes), author); }
  [[nodiscard]] bool congested(int fd);
  /// Calls back on the loop when everything has been written.
  void when_drained(int fd, Callback callback) { stream_of(fd).writer->when_drained(std::move(callback)); }

  /// Waits for as long as the readers take something, and warns of what has been lost. Then it calls `last_words`, and
  /// `done` when stderr has taken what that writes.
  void finish(Callback last_words, Callback done);
  /// Calls back when the readers have also emptied their pipes, or seem to be leaving the rest until this process
  /// exits.
  void when_read(Callback callback);
  /// Makes finish() wait for `patience` from now at most, and hardly at all for a reader that has stalled.
  void hurry(Duration patience);
  /// Why a child's output has been lost, such as "stdout: No space left on device", or "". A reader that has left is no
  /// loss, since one such as `head` has all that it wants.
  [[nodiscard]] std::string loss() const;

  /// Waits here, for when the loop no longer runs.
  void flush_now(Duration patience);

 private:
  struct Destination {
    std::string name;
    int fd;
    std::shared_ptr<StreamWriter> writer;
    std::uint64_t written = 0;  // At the last look.
    Duration stall{};
    bool has_warned = false;
    bool has_summed_up = false;
    Callback flushed;  // Set while it is being waited for.
  };

  Destination& stream_of(int fd);
  void look_at(Destination& stream);
  void warn_early(Destination& stream);
  static void flush(Destination& stream, Callback flushed);
  static void end_flush_when_drained(Destination& stream);
  static void end_flush(Destination& stream);
  [[nodiscard]] std::uint64_t bytes_being_read() const;
  void conclude(const Callback& last_words, const Callback& done);

  EventLoop& loop_;
  std::vector<Destination> streams_;  // stdout first, and stderr last
  Warn warn_ = [](const std::string& /*text*/) {};
  Duration longest_stall_ = 1min;
  std::optional<Clock::time_point> deadline_;
  bool is_finishing_ = false;
  Subscription ticker_;
  Subscription pipe_watch_;
};

}  // namespace muster
