#pragma once

#include <set>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "muster/plugin.h"

namespace muster {

/// A loaded plugin. Its calls throw an input error with the plugin's message.
class Plugin {
 public:
  /// Throws an input error that says why the library is not a plugin of this ABI.
  explicit Plugin(fs::path library);

  [[nodiscard]] std::string name() const { return table_->name; }
  [[nodiscard]] std::string summary() const { return table_->summary == nullptr ? "" : table_->summary; }
  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] bool can_emulate() const { return table_->emulate != nullptr; }
  [[nodiscard]] bool can_read_jobs() const { return table_->read_job != nullptr; }

  [[nodiscard]] int score(const Environment& env, const StringMap& request) const;
  [[nodiscard]] StringMap describe(const Environment& env, const StringMap& request) const;
  [[nodiscard]] StringMap emulate(const StringMap& request) const;
  [[nodiscard]] StringMap read_job(const StringMap& request) const;

  /// The variables of `env` that it asks for by name to recognise and describe its platform.
  [[nodiscard]] std::set<std::string> variables_read(const Environment& env) const;

 private:
  fs::path path_;
  const muster_plugin* table_;
};

}  // namespace muster
