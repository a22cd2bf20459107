#pragma once

#include "base/log.hpp"
#include "report/job_identity.hpp"
#include "report/metrics.hpp"
#include "topology/job_event.hpp"

namespace muster {

constexpr const char* journal_file = "muster-job.jsonl";
/// A job that shares its log folder has its run in the name.
constexpr const char* any_journal_file = "muster-job*.jsonl";
constexpr int journal_schema = 1;

/// The leader's record of the job, from which `muster report` works. docs/watching.md has its format.
class Journal {
 public:
  /// Any thread may call it.
  using Write = std::function<void(const std::string& line)>;

  /// Begins with a line that describes the job.
  Journal(Write write_line, Redactor redact, const std::string& platform, const JobIdentity& identity);

  void record(const JobEvent& event) const;
  [[nodiscard]] std::unique_ptr<MetricSink> metric_sink() const;

 private:
  class Sink;
  void write(const char* event, const Json& details, double time) const;

  Write write_line_;
  Redactor redact_;
  std::string run_;
};

}  // namespace muster
