#include "report/file_appender.hpp"

#include <condition_variable>
#include <mutex>
#include <utility>
#include "base/thread.hpp"

namespace muster {
namespace {

// A bucket mount writes the whole file again for each append, so lines are collected for a moment.
constexpr Duration between_writes = 500ms;
constexpr std::size_t hurried_backlog = std::size_t{1} << 20U;
constexpr std::size_t largest_backlog = std::size_t{256} << 20U;

}  // namespace

// The thread is detached, since it may be stuck in a write when we have to exit. So it shares ownership of this.
struct FileAppender::Shared {
  void append(const fs::path& file, std::string_view bytes) {
    const std::scoped_lock lock(mutex);
    if (backlog + bytes.size() > largest_backlog) {
      warn(file, cat(file.native(), " lacks some lines, since its disk is too slow"));
      return;
    }
    pending[file] += bytes;
    backlog += bytes.size();
    unwritten[file] += bytes.size();
    changed.notify_one();
  }

  void write_until_closed() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return is_closed || !pending.empty(); });
      if (is_closed) return;
      changed.wait_for(lock, between_writes, [this] { return is_ending || backlog > hurried_backlog; });
      for (const auto& [file, bytes] : std::exchange(pending, {})) {
        lock.unlock();
        const std::string problem = try_appending(file, bytes);
        lock.lock();
        backlog -= bytes.size();
        unwritten[file] -= bytes.size();
        if (!problem.empty()) warn(file, problem);
      }
    }
  }

  std::string try_appending(const fs::path& file, const std::string& bytes) {
    try {
      make_folder(file.parent_path());
      const fs::path own = locate(file);
      if (own != file) tell_of_other_name(own);
      append_to_file(own, bytes);
      return "";
    } catch (const Error& error) {
      return cat(file.filename().native(), " is incomplete: ", error.what());
    }
  }

  void tell_of_other_name(const fs::path& own) {
    const std::scoped_lock lock(mutex);
    if (std::exchange(has_told_of_names, true)) return;
    notes.push_back(cat("another job is using the log folder, so this one's files have names such as ", own.native()));
  }

  void warn(const fs::path& file, const std::string& text) {
    if (warned_of.insert(file).second) warnings.push_back(text);
  }

  Locate locate;
  std::mutex mutex;  // guards everything below
  std::condition_variable changed;
  std::map<fs::path, std::string> pending;
  std::size_t backlog = 0;                    // What is being written counts too.
  std::map<fs::path, std::size_t> unwritten;  // Each file's part of the backlog.
  bool is_ending = false;
  bool is_closed = false;
  std::set<fs::path> warned_of;
  Strings warnings;
  bool has_told_of_names = false;
  Strings notes;
};

FileAppender::FileAppender(EventLoop& loop, const Log& log, Locate locate)
    : loop_(loop),
      log_(log),
      shared_(std::make_shared<Shared>()),
      poll_(loop.every(1s, [this] { report_messages(); })) {
  shared_->locate = std::move(locate);
  start_thread([shared = shared_] { shared->write_until_closed(); });
}

FileAppender::~FileAppender() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->is_closed = true;
  shared_->changed.notify_one();
}

FileAppender::Append FileAppender::appender() const {
  return [shared = shared_](const fs::path& file, std::string_view bytes) { shared->append(file, bytes); };
}

std::set<fs::path> FileAppender::incomplete_files() const {
  const std::scoped_lock lock(shared_->mutex);
  std::set<fs::path> files = shared_->warned_of;
  for (const auto& [file, bytes] : shared_->unwritten) {
    if (bytes > 0) files.insert(file);
  }
  return files;
}

void FileAppender::report_messages() {
  const std::scoped_lock lock(shared_->mutex);
  for (const std::string& text : std::exchange(shared_->notes, {})) log_.info(text);
  for (const std::string& text : std::exchange(shared_->warnings, {})) log_.warn(text);
}

void FileAppender::finish(Callback done) {
  poll_ = loop_.every(1ms, [this, done = std::move(done), began = Clock::now()] {
    std::unique_lock lock(shared_->mutex);
    shared_->is_ending = true;
    shared_->changed.notify_one();
    const std::size_t backlog = shared_->backlog;
    lock.unlock();
    if (backlog > 0 && Clock::now() < began + patience_) return;
    poll_.reset();
    report_messages();
    if (backlog > 0)
      log_.warn(cat("the last ", backlog, " bytes for the log folder could not be written within ",
                    duration_text(patience_)));
    done();
  });
}

}  // namespace muster
