// Everything that is wrong with a job: what its plugin finds, and what holds on every platform.
#pragma once

#include "launch/launcher.hpp"
#include "rehearsal/job_file.hpp"

namespace muster {

struct JobFinding {
  FileLine where;
  kit::Problem problem;
  std::string step;  // "" outside a pipeline

  [[nodiscard]] const char* severity() const { return problem.is_error ? "error" : "warning"; }
  /// The problem's place and message, as one sentence.
  [[nodiscard]] std::string sentence() const;
};

struct Verdict {
  std::vector<JobFinding> findings;
  std::string unchecked;  // what the file is, if it could only be named

  [[nodiscard]] int errors() const;
  [[nodiscard]] int warnings() const { return static_cast<int>(findings.size()) - errors(); }
  /// Each problem with its line and its cure.
  [[nodiscard]] std::string text() const;
};

/// Who starts a node's workers: the platform, Muster, or a launcher. If two of them do, the job is multiplied. If none
/// does, GPUs stay idle.
struct CommandReading {
  bool names_muster = false;
  bool is_under_muster = false;  // The command is `muster run ... PROGRAM`.
  std::optional<Launcher> launcher;
  std::vector<kit::Problem> problems;  // in Muster's own command line
};
/// The command's scripts are looked for in `folder`.
using CommandReader = CommandReading (*)(const kit::Group& group, const fs::path& folder);

Verdict check_job(const JobSource& source, CommandReader read_command, const kit::Rehearsal& rehearsal = {});

/// Checks the JSON of an argument list that is meant for the platform's SDK.
Verdict check_sdk_arguments(const Plugin& plugin, const std::string& json);

}  // namespace muster
