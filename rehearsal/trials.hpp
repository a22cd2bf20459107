// The results of a tuning job's trials.
#pragma once

#include "base/files.hpp"
#include "muster/kit/job_file.hpp"

namespace muster {

struct Trial {
  std::string id;
  StringMap values;
  int status = 0;
  std::optional<double> objective;
  StringMap outputs;  // their paths, by name
};

/// The last value of `metric` in a cluster's file of reports.
std::optional<double> last_report(const fs::path& file, const std::string& metric);

/// Puts the best first, and those without a result last.
void rank_trials(std::vector<Trial>& trials, const kit::Tuning& tuning);
std::string table_of_trials(const std::vector<Trial>& ranked, const kit::Tuning& tuning);

}  // namespace muster
