#include "platform/describe_replica.hpp"

#include "platform/platforms.hpp"
#include "process/gpus.hpp"
#include "process/resources.hpp"

namespace muster {
namespace {

std::optional<Endpoint> read_leader(const OptionValues& given, int port) {
  if (!given.has("leader")) return std::nullopt;
  try {
    return parse_endpoint("--leader", given.text("leader"), port);
  } catch (const Error& error) {
    throw usage_error(error.what());
  }
}

}  // namespace

PlatformOptions read_platform_options(const OptionValues& given) {
  PlatformOptions options;
  options.platform = given.text("platform");
  options.raw_args = given.flag("raw-args");
  options.port = given.integer("port", 0, 1, max_port);
  options.leader = read_leader(given, options.port);
  if (!given.has("nodes")) {
    if (given.has("node-rank")) throw usage_error("--node-rank needs --nodes");
    return options;
  }
  const int nodes = given.integer("nodes", 1, 1, max_replicas);
  options.nodes = cat(nodes);
  options.node_rank = cat(given.integer("node-rank", 0, 0, nodes - 1));
  if (nodes > 1 && (!given.has("node-rank") || !options.leader)) {
    throw usage_error(
        "--nodes ", nodes,
        " needs --node-rank and --leader HOST:PORT; to run all the nodes on this machine, use `muster emulate`");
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
