// A file that the user would submit, as its platform's plugin reads it.
#pragma once

#include "muster/kit/job_file.hpp"
#include "plan/framework.hpp"
#include "platform/platforms.hpp"
#include "yaml/yaml.hpp"

namespace muster {

struct Verdict {
  std::string text;  // each problem with its line and its cure
  int errors = 0;
  int warnings = 0;
};

class JobSource {
 public:
  /// Asks every plugin, unless `platform` names one. Throws an input error if the file is not one platform's.
  JobSource(const Platforms& platforms, fs::path file, const std::string& platform);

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
