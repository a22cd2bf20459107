#include "platform/describe_replica.hpp"

#include "platform/platforms.hpp"
#include "process/gpus.hpp"
#include "process/resources.hpp"

namespace muster {

PlatformOptions read_platform_options(const OptionValues& given) {
  PlatformOptions options;
  options.platform = given.text("platform");
  options.raw_args = given.flag("raw-args");
  options.port = given.integer("port", 0, 1, max_port);
  const auto read_leader = [&](const std::string& text) { return parse_endpoint("--leader", text, options.port); };
  if (given.has("leader")) options.leader = given.parse("leader", read_leader);
  if (!given.has("nodes")) {
    if (given.has("node-rank")) throw OptionError({"node-rank", "--node-rank needs --nodes", "", {"nodes"}});
    return options;
  }
  const int nodes = given.integer("nodes", 1, 1, max_replicas);
  options.nodes = cat(nodes);
  options.node_rank = cat(given.integer("node-rank", 0, 0, nodes - 1));
  if (nodes > 1 && (!given.has("node-rank") || !options.leader)) {
    throw OptionError({.option = "nodes",
                       .message = cat("--nodes ", nodes, " needs --node-rank and --leader HOST:PORT"),
                       .cure = "to run all the nodes on this machine, use `muster emulate`",
                       .related = {"node-rank", "leader"}});
  }
  return options;
}

OptionValues platform_options_in(const Environment& env) {
  OptionValues options;
  for (const char* name : {"platform", "nodes", "node-rank", "leader", "port", "raw-args", "plugin-dir"})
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
