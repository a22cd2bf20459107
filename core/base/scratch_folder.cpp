#include "base/scratch_folder.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <functional>

#include "base/fd.hpp"
#include "muster/error.hpp"

namespace muster {
namespace {

bool is_full(const fs::path& folder) {
  constexpr std::uint64_t least_bytes = 1 << 20;
  struct statvfs status{};
  const bool has_limit = ::statvfs(folder.c_str(), &status) == 0 && status.f_blocks > 0;
  return has_limit && status.f_bavail * status.f_frsize < least_bytes;
}

// Its links are followed only if the path itself gives no cause to keep away.
bool is_local(const fs::path& folder) {
  const std::string mounts = read_file("/proc/self/mounts").value_or("");
  std::error_code absent;
  return !is_remote(folder, mounts) && !is_remote(fs::canonical(folder, absent), mounts);
}

}  // namespace

// A line is such as "my-bucket /gcs/my-bucket fuse.gcsfuse rw,nosuid 0 0". Asking the file system itself could hang.
bool is_remote(const fs::path& path, std::string_view mounts) {
  const std::string below = path.lexically_normal() / "";
  std::string type;
  std::size_t longest = 0;
  for (const std::string& line : split(mounts, "\n")) {
    const Strings fields = split(line, " ");
    if (fields.size() < 3 || !below.starts_with(fields[1] + '/') || fields[1].size() < longest) continue;
    longest = fields[1].size();
    type = fields[2];
  }
  const Strings kinds = {"fuse", "nfs", "cifs", "smb", "lustre", "ceph", "gpfs", "beegfs", "wekafs"};
  return std::ranges::any_of(kinds, [&](const std::string& kind) { return type.starts_with(kind); });
}

ScratchFolder::ScratchFolder(const fs::path& preferred_parent, std::size_t longest_socket) {
  constexpr std::size_t longest_socket_path = 107;
  const std::size_t room = std::max<std::size_t>(longest_socket, 36);
  std::vector<fs::path> parents = {"/tmp", "/dev/shm"};
  if (preferred_parent.is_absolute() && is_local(preferred_parent)) parents.insert(parents.begin(), preferred_parent);
  const fs::path first_choice = parents.front();
  // A full one comes last, since it still holds sockets.
  std::ranges::stable_partition(parents, std::not_fn(is_full));
  for (const fs::path& parent : parents) {
    std::string pattern = parent / "muster-XXXXXX";
    if (pattern.size() + 1 + room > longest_socket_path || ::mkdtemp(pattern.data()) == nullptr) continue;
    path_ = pattern;
    if (is_full(first_choice)) warning_ = cat(first_choice.native(), " is full; Muster's own files are in ", pattern);
    return;
  }
  throw input_error("cannot create a folder in /tmp or /dev/shm: ", errno_text(), "; set TMPDIR to a writable one");
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void ScratchFolder::restore() const {
  struct stat status{};
  if (::lstat(path_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == ::geteuid()) return;
  std::error_code shows_below;
  fs::create_directories(path_.parent_path(), shows_below);
  if (::mkdir(path_.c_str(), S_IRWXU) != 0)
    throw input_error("Muster's folder ", path_.native(), " was removed, and cannot be made again: ", errno_text());
}

}  // namespace muster
