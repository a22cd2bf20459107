#pragma once

#include <set>

#include "base/files.hpp"
#include "base/log.hpp"
#include "io/event_loop.hpp"

namespace muster {

/// Appends to files on a thread of its own, since the log folder may be a slow mount. Whatever does not reach its file
/// is warned of.
class FileAppender {
 public:
  using Append = std::function<void(const fs::path& file, std::string_view bytes)>;
  /// Gives the file that is written in place of the one asked for. It is called on the thread, and may block or throw.
  using Locate = std::function<fs::path(const fs::path& file)>;

  FileAppender(EventLoop& loop, const Log& log, Locate locate);
  FileAppender(const FileAppender&) = delete;
  FileAppender& operator=(const FileAppender&) = delete;
  ~FileAppender();

  /// Any thread may call the result, also after this is destroyed. It never waits.
  [[nodiscard]] Append appender() const;
  /// Calls back when all has been written, or with a warning when the patience has run out.
  void finish(Callback done);
  void set_patience(Duration patience) { patience_ = patience; }
  /// Those that lack some of their bytes. Ask after finish().
  [[nodiscard]] std::set<fs::path> incomplete_files() const;

 private:
  struct Shared;
  void report_messages();

  EventLoop& loop_;
  const Log& log_;
  std::shared_ptr<Shared> shared_;
  Duration patience_{};
  Subscription poll_;
};

}  // namespace muster
