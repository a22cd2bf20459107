#pragma once

#include "job/job.hpp"
#include "process/tether.hpp"
#include "report/file_appender.hpp"
#include "stop/stopper.hpp"

namespace muster {

/// What a replica lends to the processes of each round, and how it treats all of them alike.
struct RoundContext {
  [[nodiscard]] Command command_for(const Launch& launch) const;
  [[nodiscard]] fs::path metrics_file(const Launch& launch) const;
  [[nodiscard]] OutputStyle output_style(const std::string& name) const;
  /// Under --rank-logs, has all that the child writes added to its file, also by a daemon that it leaves behind.
  void keep_output_of(Child& child, const Launch& launch) const;
  [[nodiscard]] Stopper::Context stopper_context(Callback stopped) const;

  const JobSetup& setup;
  Supervisor& supervisor;
  const Log& log;
  const fs::path& scratch;
  Tether& tether;
  FileAppender::Append append;
};

}  // namespace muster
