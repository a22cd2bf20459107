// A file that the user would submit, as its platform's plugin reads it.
#pragma once

#include "muster/kit/job_file.hpp"
#include "plan/framework.hpp"
#include "platform/platforms.hpp"
#include "yaml/yaml.hpp"

namespace muster {

struct JobFinding {
  std::string where;  // such as job.yaml:12
  kit::Problem problem;

  [[nodiscard]] const char* severity() const { return problem.is_error ? "error" : "warning"; }
  /// The problem's place and message, as one sentence.
  [[nodiscard]] std::string sentence() const;
};

struct Verdict {
  std::vector<JobFinding> findings;

  [[nodiscard]] int errors() const;
  [[nodiscard]] int warnings() const { return static_cast<int>(findings.size()) - errors(); }
  /// Each problem with its line and its cure.
  [[nodiscard]] std::string text() const;
};

class JobSource {
 public:
  /// Asks every plugin, unless `platform` names one. Throws an input error if the file is not one platform's.
  /// The file `-` is standard input, and counts as being in the working folder.
  JobSource(const Platforms& platforms, const fs::path& file, const std::string& platform);

  [[nodiscard]] const fs::path& file() const { return file_; }
  [[nodiscard]] const Plugin& plugin() const { return *plugin_; }
  [[nodiscard]] Verdict check(LauncherFinder find_launcher) const;
  /// The rehearsal's `folder` is filled in here.
  [[nodiscard]] kit::JobFile read(const kit::Rehearsal& rehearsal) const;

 private:
  [[nodiscard]] StringMap ask(const Plugin& plugin, const kit::Rehearsal& rehearsal, bool insist) const;

  fs::path file_;
  Yaml yaml_;
  const Plugin* plugin_ = nullptr;
};

/// Checks the JSON of an argument list that is meant for the platform's SDK.
Verdict check_sdk_arguments(const Plugin& plugin, const std::string& json);

}  // namespace muster
