#include "report/metrics_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "muster/error.hpp"

namespace muster {
namespace {

// The worker may have become another user. So a new file is opened to all, and one that is there is not trusted.
Fd open_for_worker(const fs::path& path) {
  constexpr mode_t for_all = 0666;
  constexpr int for_reading = O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC;
  Fd file(::open(path.c_str(), for_reading | O_CREAT | O_EXCL, for_all));
  if (!file) return Fd(::open(path.c_str(), for_reading));
  ::fchmod(file.get(), for_all);
  return file;
}

}  // namespace

void MetricsFiles::refresh() {
  constexpr std::size_t most_files = 64;
  const std::scoped_lock lock(mutex_);
  struct stat at_path{};
  struct stat newest{};
  const bool has_both =
      !files_.empty() && ::stat(path_.c_str(), &at_path) == 0 && ::fstat(files_.back().get(), &newest) == 0;
  if (has_both && at_path.st_ino == newest.st_ino) return;
  if (files_.size() == most_files) throw failure("it has been replaced ", most_files, " times; append to it instead");
  Fd file = open_for_worker(path_);
  if (!file && errno == ENOENT) return;  // Its folder is gone, so nothing is being written there either.
  if (!file) throw failure(errno_text());
  files_.push_back(std::move(file));
}

std::vector<int> MetricsFiles::descriptors() const {
  const std::scoped_lock lock(mutex_);
  std::vector<int> descriptors;
  descriptors.reserve(files_.size());
  for (const Fd& file : files_) descriptors.push_back(file.get());
  return descriptors;
}

std::int64_t MetricsFiles::total_size() const {
  std::int64_t bytes = 0;
  for (const int file : descriptors()) {
    struct stat status{};
    if (::fstat(file, &status) == 0) bytes += status.st_size;
  }
  return bytes;
}

}  // namespace muster
