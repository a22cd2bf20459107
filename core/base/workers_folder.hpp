#pragma once

#include "base/scratch_folder.hpp"

namespace muster {

/// Where the workers find their channel, and write their metrics.
///
/// Root's workers may become any other user, as they do behind gosu. So their folder is open to whoever knows its
/// random name, which only their variables hold, and lies in one that cannot be listed. Anybody else's workers simply
/// use the scratch folder.
class WorkersFolder {
 public:
  explicit WorkersFolder(const ScratchFolder& scratch);

  [[nodiscard]] const fs::path& path() const { return path_; }
  /// As ScratchFolder::restore.
  void restore() const;

 private:
  std::optional<ScratchFolder> outer_;
  fs::path path_;
};

}  // namespace muster
