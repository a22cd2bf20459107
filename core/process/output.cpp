#include "process/output.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/format.hpp"

namespace muster {
namespace {

constexpr std::size_t congestion_bytes = std::size_t{1} << 20U;
constexpr Duration between_looks = 500ms;
constexpr Duration stall_worth_a_warning = 1min;
constexpr Duration longest_stall_in_a_hurry = 3s;
constexpr Duration longest_pause_of_a_reader = 3s;

// A mount is not asked, since it may not answer.
bool is_same_file(int one, int other) {
  struct statx first{};
  struct statx second{};
  constexpr int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
  if (::statx(one, "", flags, STATX_INO, &first) != 0 || ::statx(other, "", flags, STATX_INO, &second) != 0)
    return true;
  return first.stx_ino == second.stx_ino && first.stx_dev_major == second.stx_dev_major &&
         first.stx_dev_minor == second.stx_dev_minor;
}

}  // namespace

Output::Output(EventLoop& loop) : loop_(loop) {
  const bool is_one = is_same_file(STDOUT_FILENO, STDERR_FILENO);
  streams_.push_back({is_one ? "stdout and stderr" : "stdout", STDOUT_FILENO, std::make_shared<StreamWriter>(loop)});
  if (!is_one) streams_.push_back({"stderr", STDERR_FILENO, std::make_shared<StreamWriter>(loop)});
  ticker_ = loop.every(between_looks, [this] {
    for (Destination& stream : streams_) look_at(stream);
  });
}

Output::~Output() {
  for (const Destination& stream : streams_) stream.writer->close();
}

Output::Destination& Output::stream_of(int fd) { return fd == STDOUT_FILENO ? streams_.front() : streams_.back(); }

bool Output::congested(int fd) { return stream_of(fd).writer->pending() > congestion_bytes; }

// A stall is counted in looks, so that the time for which this process was suspended is none.
void Output::look_at(Destination& stream) {
  const std::uint64_t written = stream.writer->written();
  const bool is_waiting = stream.writer->pending() > 0;
  stream.stall = is_waiting && written == stream.written ? stream.stall + between_looks : 0s;
  stream.written = written;
  if (is_waiting) stream.writer->interrupt();
  if (!is_finishing_) warn_early(stream);
  if (!stream.flushed) return;

  // A reader that has been given up on once is not waited for as long again.
  const Duration patience = stream.has_summed_up ? longest_stall_in_a_hurry : longest_stall_;
  if (stream.stall >= patience) {
    stream.writer->drop_queue("its reader took nothing for " + duration_text(patience));
    end_flush(stream);
  } else if (deadline_ && Clock::now() >= *deadline_) {
    stream.writer->drop_queue("its reader was too slow for the grace period");
    end_flush(stream);
  }
}

void Output::warn_early(Destination& stream) {
  if (stream.has_warned) return;
  const StreamWriter::Loss loss = stream.writer->loss();
  if (loss.bytes > 0) {
    warn_(cat("output is being lost, since ", stream.name, " cannot be written: ", loss.reason));
    stream.has_warned = true;
  } else if (stream.stall >= stall_worth_a_warning) {
    warn_(cat("nothing has been taken from ", stream.name, " for ", duration_text(stall_worth_a_warning),
              "; workers that write there will wait for it"));
    stream.has_warned = true;
  }
}

void Output::flush(Destination& stream, Callback flushed) {
  stream.stall = 0s;
  stream.flushed = std::move(flushed);
  end_flush_when_drained(stream);
}

// More may be queued between the writer's notice and its callback, and then there must be another notice.
void Output::end_flush_when_drained(Destination& stream) {
  stream.writer->when_drained([&stream] {
    if (stream.writer->pending() == 0) {
      end_flush(stream);
    } else {
      end_flush_when_drained(stream);
    }
  });
}

void Output::end_flush(Destination& stream) {
  if (const Callback flushed = std::exchange(stream.flushed, nullptr)) flushed();
}

void Output::finish(Callback last_words, Callback done) {
  is_finishing_ = true;
  const auto flushed = [this, last_words = std::move(last_words), done = std::move(done)] {
    const auto is_awaited = [](const Destination& stream) { return stream.flushed != nullptr; };
    if (std::ranges::none_of(streams_, is_awaited)) conclude(last_words, done);
  };
  for (Destination& stream : streams_) flush(stream, flushed);
}

void Output::conclude(const Callback& last_words, const Callback& done) {
  for (Destination& stream : streams_) {
    const StreamWriter::Loss loss = stream.writer->loss();
    if (loss.bytes == 0 || std::exchange(stream.has_summed_up, true)) continue;
    const auto lines = static_cast<std::int64_t>(std::max<std::uint64_t>(loss.lines, 1));
    warn_(cat("up to ", count_of(lines, "line"), " of output (", loss.bytes, " bytes) did not reach ", stream.name,
              ": ", loss.reason));
  }
  last_words();
  // These few lines get a moment even after the deadline.
  if (deadline_) deadline_ = std::max(*deadline_, Clock::now() + longest_stall_in_a_hurry);
  flush(streams_.back(), done);
}

std::string Output::loss() const {
  for (const Destination& stream : streams_) {
    const StreamWriter::Loss loss = stream.writer->loss();
    if (loss.has_childs_output && !loss.has_reader_left) return cat(stream.name, ": ", loss.reason);
  }
  return "";
}

// A reader that has taken nothing so far is not counted, since it may be one that waits for our exit first.
std::uint64_t Output::bytes_being_read() const {
  std::uint64_t bytes = 0;
  for (const Destination& stream : streams_) {
    int unread = 0;
    const bool is_pipe = ::fcntl(stream.fd, F_GETPIPE_SZ) > 0 && ::ioctl(stream.fd, FIONREAD, &unread) == 0;
    const bool is_reading = std::cmp_less(unread, stream.writer->written()) && stream.writer->loss().bytes == 0;
    if (is_pipe && is_reading) bytes += unread;
  }
  return bytes;
}

void Output::when_read(Callback callback) {
  const std::uint64_t unread = bytes_being_read();
  if (unread == 0) {
    callback();
    return;
  }
  const auto look = [this, last = unread, since = Clock::now(), callback = std::move(callback)]() mutable {
    const std::uint64_t left = bytes_being_read();
    if (left != std::exchange(last, left)) since = Clock::now();
    const bool is_late = Clock::now() - since > longest_pause_of_a_reader || (deadline_ && Clock::now() >= *deadline_);
    if (left > 0 && !is_late) return;
    pipe_watch_.reset();
    callback();
  };
  pipe_watch_ = loop_.every(1ms, look);
}

void Output::hurry(Duration patience) {
  if (deadline_) return;
  longest_stall_ = longest_stall_in_a_hurry;
  deadline_ = Clock::now() + patience;
}

void Output::flush_now(Duration patience) {
  for (const Destination& stream : streams_) stream.writer->wait_until_drained(patience);
}

}  // namespace muster
