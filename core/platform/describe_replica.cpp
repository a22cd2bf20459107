#include "platform/describe_replica.hpp"

#include "platform/platforms.hpp"
#include "process/gpus.hpp"
#include "process/resources.hpp"

namespace muster {

PlatformOptions read_platform_options(const OptionValues& given) {
  PlatformOptions options;
  options.platform = given.text("platform");
  options.raw_args = given.flag("raw-args");
  options.is_independent = given.flag("independent");
  options.port = given.integer("port", 0, 1, max_port);
  const auto read_leader = [&](const std::string& text) { return parse_endpoint("--leader", text, options.port); };
  if (given.has("leader")) options.leader = given.parse("leader", read_leader);
  if (!given.has("nodes")) {
    if (given.has("node-rank")) throw OptionError({"node-rank", "--node-rank needs --nodes", "", {"nodes"}});
    return options;
  }
  const int nodes = given.integer("nodes", 1, 1, max_replicas);
  options.nodes = cat(nodes);
  if (given.has("node-rank") || nodes == 1) options.node_rank = cat(given.integer("node-rank", 0, 0, nodes - 1));
  return options;
}

OptionValues platform_options_in(const Environment& env) {
  OptionValues options;
  for (const char* name : {"platform", "nodes", "node-rank", "leader", "port", "raw-args", "independent", "plugin-dir"})
    options.add_from_environment(name, env);
  return options;
}

Strings plugin_folders(const OptionValues& options) { return split(join(options.all("plugin-dir"), ":"), ":"); }

Topology describe_replica(const OptionValues& options, const Environment& env, const Strings& args) {
  PlatformOptions chosen = read_platform_options(options);
  chosen.cpus = usable_cpus();
  chosen.gpus = static_cast<int>(visible_gpus(env).size());
  return Platforms(plugin_folders(options)).describe(env, chosen, args);
}

}  // namespace muster
