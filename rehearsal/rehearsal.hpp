// Runs a job file: its one job, or its trials one after another.
#pragma once

#include "rehearsal/emulation.hpp"
#include "rehearsal/job_file.hpp"

namespace muster {

constexpr int max_rehearsed_trials = 10000;

struct RehearsalOptions {
  kit::Rehearsal rehearsal;
  EmulationOptions emulation;  // of every trial
  LauncherFinder find_launcher = nullptr;
  int max_trials = max_rehearsed_trials;
};

struct RehearsalResult {
  int status = 0;
  std::string ranking;  // a table of the trials, if there were any
};

/// Throws an input error that lists the file's problems, if one of them is an error.
RehearsalResult rehearse(const Platforms& platforms, const JobSource& source, const RehearsalOptions& options,
                         const Environment& env);

}  // namespace muster
