// What a job's journal says, in the form that its page needs. Times are in seconds since the job's first line.
#pragma once

#include <map>

#include "base/files.hpp"
#include "muster/json.hpp"
#include "report/timeline.hpp"

namespace muster {

struct ReplicaHistory {
  std::string name;
  std::string host;
  double joined = 0;
  std::vector<Span> own_spans;  // Where it did something other than the job.
  std::vector<double> failures;
};

struct Happening {
  double time = 0;
  std::string text;
};

/// A value that was not finite is NaN.
struct Point {
  double step = 0;
  double value = 0;
};

/// Each of a rank's figures over time, by its key in the journal. A point's step is its time.
using UsageHistory = std::map<std::string, std::vector<Point>>;

struct JobHistory {
  std::string platform;
  std::string job_id;
  double began = 0;  // In seconds since 1970.
  double length = 0;
  int attempts = 0;
  bool has_ended = false;
  Json failure;  // As in muster-failure-ROLE-INDEX.json. Null if the job has not failed.
  std::vector<Span> spans;
  Timeline::Costs costs;
  std::map<std::string, UsageHistory> usage;  // By such as "rank 3".
  std::vector<ReplicaHistory> replicas;
  std::vector<Happening> happenings;
  std::vector<Json> earlier_failures;
  std::map<std::string, std::vector<Point>> metrics;
  Json preflight;   // The last one's line of the journal, or null.
  Strings remarks;  // On what the journal has that this leaves out.
};

/// Of the job that has the run or the id `choice`, or with "" of the one that began last. Throws an input error if the
/// journals have no such job, or are of a later release's format.
JobHistory read_job_history(const std::vector<fs::path>& journals, const std::string& choice);

}  // namespace muster
