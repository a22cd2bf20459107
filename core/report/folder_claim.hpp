#pragma once

#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/time.hpp"
#include "report/job_identity.hpp"

namespace muster {

/// A hidden file by which a replica says that its job is appending to files in a log folder. All of this may block.
///
/// A replica writes its claim first and reads the others' afterwards, so of two jobs that start together at least one
/// sees the other. No file has two writers, which a bucket mount could not bear. A claim outlives a replica that is
/// killed. So on a local disk it counts while it is locked, and on a mount, where locks may not reach other machines,
/// while it is renewed.
class FolderClaim {
 public:
  static constexpr Duration between_renewals = 1min;

  /// Throws an Error if the folder cannot be written to.
  FolderClaim(const fs::path& folder, JobIdentity identity, Replica replica);

  /// Whether another job has a claim that counts.
  [[nodiscard]] bool is_contested() const;
  void renew() const;
  void withdraw() const;

 private:
  [[nodiscard]] bool is_of_running_rival(const fs::path& claim) const;

  fs::path file_;
  JobIdentity identity_;
  bool is_on_mount_ = false;
  Fd lock_;
};

}  // namespace muster
