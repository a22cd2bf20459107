#pragma once

#include "base/files.hpp"

namespace muster {

/// A private folder, removed with its content at the end of its life. Its path is short enough to hold sockets, and it
/// is on no network or bucket mount, so an event loop may use it.
class ScratchFolder {
 public:
  /// There is room for a socket whose name, counted from the folder, has `longest_socket` bytes, and for 36 at least.
  explicit ScratchFolder(const fs::path& preferred_parent, std::size_t longest_socket = 0);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const fs::path& path() const { return path_; }
  /// Says so if a parent was passed over for being full, and is else "".
  [[nodiscard]] const std::string& warning() const { return warning_; }

  /// Makes it again if it has been cleaned away. Throws an input error if that fails, or if a stranger has done it.
  void restore() const;

 private:
  fs::path path_;
  std::string warning_;
};

/// Whether the table of mounts, as /proc/self/mounts gives it, has `path` on a file system that a server stands behind.
bool is_remote(const fs::path& path, std::string_view mounts);

}  // namespace muster
