#pragma once

#include <mutex>
#include <set>

#include "base/secrets.hpp"
#include "report/folder_claim.hpp"
#include "topology/roster.hpp"

namespace muster {

/// One replica's files in a log folder that other jobs may use too, before this one or beside it.
///
///                     An earlier job has the name      A job beside this one has it
///   the journal       is appended to                   this job takes muster-job.RUN.jsonl
///   a rank's log      is renamed to earlier-TIME-...   this job takes rank-0.RUN.log
///   a failure file    is renamed to earlier-TIME-...   this job takes muster-failure-trainer-0.RUN.json
///
/// A file is an earlier job's if it was there when this replica began, and has not changed since. Any thread may use
/// this. Only identity() and begin_round() never wait for the folder.
class LogFolder {
 public:
  /// `run` is "" unless this is the leader, since the others learn it from a roster.
  LogFolder(fs::path folder, const Topology& topology, std::string run, const Redactor& redact);

  [[nodiscard]] const fs::path& path() const { return folder_; }
  [[nodiscard]] JobIdentity identity() const;
  void begin_round(const Roster& roster);

  /// Notes the failure files and logs that are there. Only the first call does anything, so it should come early.
  void take_stock();

  /// The file that this job appends to in place of `usual`. One thread alone may call it.
  fs::path file_to_append_to(const fs::path& usual);
  void renew_claim();
  void withdraw_claim();

  /// Stores this replica's failure file, or with a null `report` removes it. The leader does the latter for all
  /// replicas but those that are `present`, by name, and so see to their own. Returns what to tell the user.
  Strings store_report(Json report, const std::set<std::string>& present);

 private:
  struct Version {
    std::uintmax_t size = 0;
    fs::file_time_type time;
    bool operator==(const Version&) const = default;
  };

  static std::optional<Version> version_of(const fs::path& file);
  [[nodiscard]] bool was_there_before(const fs::path& file) const;
  [[nodiscard]] bool is_own_report(const fs::path& file) const;
  void clear_report(const fs::path& file) const;
  [[nodiscard]] fs::path with_run(const fs::path& file) const;
  bool is_shared();

  fs::path folder_;
  Replica replica_;
  std::once_flag has_stock_;
  std::map<fs::path, Version> stock_;
  std::map<fs::path, fs::path> chosen_;  // By the usual path.

  mutable std::mutex identity_mutex_;  // Guards the next three, and is never held while the folder is used.
  JobIdentity identity_;
  std::set<std::string> runs_;  // Of all the leaders that this replica has had.
  std::optional<int> first_attempt_;

  std::mutex claim_mutex_;  // Guards the next two.
  std::optional<FolderClaim> claim_;
  std::optional<bool> is_shared_;
};

}  // namespace muster
