#include "base/workers_folder.hpp"

#include <unistd.h>

#include "base/random.hpp"

namespace muster {
namespace {

using fs::perms;

constexpr perms passable = perms::owner_all | perms::group_exec | perms::others_exec;
// The sticky bit keeps a worker from putting a link in the place of one of root's files.
constexpr perms open_to_all = passable | perms::group_write | perms::others_write | perms::sticky_bit;

}  // namespace

WorkersFolder::WorkersFolder(const ScratchFolder& scratch) : path_(scratch.path()) {
  constexpr std::size_t longest_socket = std::string_view("18446744073709551615/counts-4194304-65535").size();
  if (::geteuid() != 0) return;
  path_ = outer_.emplace(scratch.path().parent_path(), longest_socket).path() / cat(random_number());
  restore();
}

void WorkersFolder::restore() const {
  if (!outer_) return;
  outer_->restore();
  std::error_code shows_when_used;
  if (!fs::create_directory(path_, shows_when_used)) return;
  fs::permissions(path_, open_to_all, shows_when_used);
  fs::permissions(outer_->path(), passable, shows_when_used);
}

}  // namespace muster
