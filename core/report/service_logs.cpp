#include "report/service_logs.hpp"

#include "base/fd.hpp"
#include "muster/error.hpp"

namespace muster {

std::vector<fs::path> folders_like(const fs::path& scratch, const fs::path& pattern) {
  std::vector<fs::path> found = {scratch};
  for (const fs::path& part : pattern) {
    std::vector<fs::path> below;
    for (const fs::path& folder : found) std::ranges::copy(entries_like(folder, part), std::back_inserter(below));
    found = std::move(below);
  }
  return found;
}

fs::path move_out_of_scratch(const fs::path& logs, const fs::path& scratch, const std::string& name) {
  std::string target = scratch.parent_path() / (name + "-XXXXXX");
  std::error_code error;
  // The new folder gets the permissions of the old one, and the logs were private only by being in `scratch`.
  fs::permissions(logs, fs::perms::owner_all, error);
  if (::mkdtemp(target.data()) == nullptr) throw failure("cannot create ", target, ": ", errno_text());
  fs::rename(logs, target, error);
  if (error) throw failure("cannot move them to ", target, ": ", error.message());
  return target;
}

void move_to_mount(const fs::path& from, const fs::path& to) {
  make_folder(to);
  std::error_code ignored;
  fs::permissions(to, fs::perms::owner_all, ignored);  // They may show the job's variables.
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(from)) {
    const fs::path target = to / entry.path().lexically_relative(from);
    if (entry.is_directory()) make_folder(target);
    if (entry.is_regular_file()) copy_contents(entry.path(), target);
  }
  fs::remove_all(from, ignored);
}

}  // namespace muster
