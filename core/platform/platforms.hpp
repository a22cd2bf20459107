#pragma once

#include "platform/plugin.hpp"

namespace muster {

/// The options that decide how an environment is read. Empty means not given.
struct PlatformOptions {
  std::string platform;
  bool raw_args = false;
  std::string nodes;
  std::string node_rank;
  std::optional<Endpoint> leader;
  int port = 0;
  int cpus = 1;  // what this machine has, since a plugin cannot look
  int gpus = 0;
  bool is_independent = false;

  /// For where no platform tells a node its place. Throws an OptionError if --nodes lacks the options that do.
  void require_place() const;
};

/// Every plugin that can be found.
class Platforms {
 public:
  struct Broken {
    fs::path path;
    std::string reason;
  };

  /// Loads the libraries in `folders`, then Muster's own. Of two plugins with one name, the first is kept.
  explicit Platforms(const Strings& folders);

  [[nodiscard]] const std::vector<Plugin>& plugins() const { return plugins_; }
  [[nodiscard]] const std::vector<Broken>& broken() const { return broken_; }

  /// Throws a usage error that lists the names there are.
  [[nodiscard]] const Plugin& named(const std::string& name) const;

  /// Chooses a plugin, and returns its validated topology with `args` decoded.
  [[nodiscard]] Topology describe(const Environment& env, const PlatformOptions& options, const Strings& args) const;

  /// `env` without what would make a plugin take it for a job's.
  [[nodiscard]] Environment without_platform_variables(Environment env) const;

 private:
  void load_folder(const fs::path& folder);
  /// Adds to `failures` the reason of each plugin that gives no score.
  [[nodiscard]] const Plugin& detect(const Environment& env, const StringMap& request, Strings& failures) const;
  [[nodiscard]] std::string broken_text() const;

  std::vector<Plugin> plugins_;
  std::vector<Broken> broken_;
};

}  // namespace muster
