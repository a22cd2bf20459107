// A file that the user would submit, with the files that it refers to, as its platform's plugin reads them.
#pragma once

#include "muster/kit/job_file.hpp"
#include "platform/platforms.hpp"
#include "yaml/yaml.hpp"

namespace muster {

struct FileLine {
  std::string file;
  int line = 0;  // 0 for what came from no file

  [[nodiscard]] std::string text() const { return line == 0 ? file : cat(file, ':', line); }
};

struct JobReading {
  kit::JobFile job;
  std::vector<kit::Problem> problems;
};

class JobSource {
 public:
  /// Asks every plugin, unless `platform` names one. Throws an input error if it cannot tell what the file is.
  /// The file `-` is standard input, and counts as being in the working folder.
  JobSource(const Platforms& platforms, const fs::path& file, const std::string& platform);

  [[nodiscard]] const fs::path& file() const { return file_; }
  /// "" for a kind of file that no plugin reads.
  [[nodiscard]] std::string platform() const { return plugin_ == nullptr ? "" : plugin_->name(); }
  /// The rehearsal's folders and files are filled in here.
  [[nodiscard]] JobReading read(const kit::Rehearsal& rehearsal) const;
  /// A place below a reference, such as jobs.train.component.command, is in the file that is referred to.
  [[nodiscard]] FileLine locate(const std::string& place) const;

 private:
  [[nodiscard]] StringMap ask(const Plugin& plugin, const kit::Rehearsal& rehearsal, bool insist) const;
  void offer_script(const Platforms& platforms, const std::string& text, const std::string& platform);
  void find_plugin(const Platforms& platforms);
  void read_referenced_files();

  fs::path file_;
  Yaml yaml_;
  const Plugin* plugin_ = nullptr;
  std::optional<JobReading> other_kind_;  // in place of a plugin
  StringMap references_;                  // paths, by place
  std::map<std::string, Yaml> files_;     // by path
  StringMap unreadable_;                  // the reasons, by path
};

}  // namespace muster
