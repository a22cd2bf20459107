#pragma once

#include <deque>
#include <mutex>

#include "base/fd.hpp"
#include "base/files.hpp"

namespace muster {

/// Every file that has been at the path of MUSTER_METRICS. They are held open, so that one which is removed or replaced
/// can still be read, as can what a worker that had it open goes on to write. Any thread may use this.
class MetricsFiles {
 public:
  explicit MetricsFiles(fs::path path) : path_(std::move(path)) {}

  /// Adds the file that is at the path now, and makes one if there is none. Throws an Error if it cannot be followed.
  void refresh();
  /// Oldest first. They stay open for as long as this lives.
  [[nodiscard]] std::vector<int> descriptors() const;
  [[nodiscard]] std::int64_t total_size() const;

 private:
  fs::path path_;
  mutable std::mutex mutex_;
  std::deque<Fd> files_;
};

}  // namespace muster
