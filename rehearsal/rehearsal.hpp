// Runs a job file: its one job, or its steps and trials one after another.
#pragma once

#include "rehearsal/check.hpp"
#include "rehearsal/emulation.hpp"

namespace muster {

constexpr int max_rehearsed_trials = 10000;

struct RehearsalOptions {
  kit::Rehearsal rehearsal;
  EmulationOptions emulation;  // of every trial
  CommandReader read_command = nullptr;
  std::string step;  // the only one to run, unless it is ""
  int max_trials = max_rehearsed_trials;
};

struct RehearsalResult {
  int status = 0;
  std::string ranking;  // a table of the trials, if there were any
};

/// Throws an input error that lists the file's problems, if one of them stands in the way.
RehearsalResult rehearse(const Platforms& platforms, const JobSource& source, const RehearsalOptions& options,
                         const Environment& env);

}  // namespace muster
