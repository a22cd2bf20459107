#include "report/folder_claim.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "base/parse_json.hpp"
#include "base/scratch_folder.hpp"

namespace muster {
namespace {

constexpr Duration life_of_a_claim = 5 * FolderClaim::between_renewals;

bool is_locked(const fs::path& claim) {
  const Fd file(::open(claim.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return file && ::flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool is_fresh(const fs::path& claim) {
  std::error_code absent;
  const fs::file_time_type written = fs::last_write_time(claim, absent);
  return !absent && fs::file_time_type::clock::now() - written < life_of_a_claim;
}

}  // namespace

FolderClaim::FolderClaim(const fs::path& folder, JobIdentity identity, Replica replica)
    : file_(folder / cat(".muster-claim-", identity.run, '-', role_name(replica.role), '-', replica.index)),
      identity_(std::move(identity)) {
  make_folder(folder);
  std::error_code ignored;
  is_on_mount_ = is_remote(fs::canonical(folder, ignored), read_file("/proc/self/mounts").value_or(""));
  renew();
  if (is_on_mount_) return;
  lock_ = Fd(::open(file_.c_str(), O_RDONLY | O_CLOEXEC));
  ::flock(lock_.get(), LOCK_EX);
}

bool FolderClaim::is_contested() const {
  // The name is enough to tell this run's claims, of which a large job has many.
  const std::string of_this_run = cat(".muster-claim-", identity_.run, '-');
  bool has_rival = false;
  for (const fs::path& claim : entries_like(file_.parent_path(), ".muster-claim-*")) {
    if (claim.filename().native().starts_with(of_this_run)) continue;
    if (is_of_running_rival(claim)) has_rival = true;
    std::error_code ignored;
    if (!is_fresh(claim) && !is_locked(claim)) fs::remove(claim, ignored);
  }
  return has_rival;
}

bool FolderClaim::is_of_running_rival(const fs::path& claim) const {
  const JobIdentity claimant = JobIdentity::read(parse_json_or_null(read_file(claim).value_or("")));
  const bool is_from_earlier_leader = identity_.has_leader_of(claimant);
  if (is_from_earlier_leader) return false;
  if (!is_on_mount_) return is_locked(claim);
  return is_fresh(claim) && !identity_.has_id_of(claimant);
}

void FolderClaim::renew() const {
  Json content = Json::object();
  identity_.add_to(content);
  write_file(file_, content.dump() + '\n');
}

void FolderClaim::withdraw() const {
  std::error_code ignored;
  fs::remove(file_, ignored);
}

}  // namespace muster
