#include "cli/platform_options.hpp"

#include "process/gpus.hpp"
#include "process/resources.hpp"

namespace muster::cli {
namespace {

std::optional<Endpoint> read_leader(const Arguments& arguments, int port) {
  if (!arguments.has("leader")) return std::nullopt;
  try {
    return parse_endpoint("--leader", arguments.text("leader"), port);
  } catch (const Error& error) {
    throw usage_error(error.what());
  }
}

PlatformOptions read_platform_options(const Arguments& arguments) {
  PlatformOptions options;
  options.platform = arguments.text("platform");
  options.raw_args = arguments.flag("raw-args");
  options.port = arguments.integer("port", 0, 1, max_port);
  options.leader = read_leader(arguments, options.port);
  if (!arguments.has("nodes")) {
    if (arguments.has("node-rank")) throw usage_error("--node-rank needs --nodes");
    return options;
  }
  const int nodes = arguments.integer("nodes", 1, 1, max_replicas);
  options.nodes = cat(nodes);
  options.node_rank = cat(arguments.integer("node-rank", 0, 0, nodes - 1));
  if (nodes > 1 && (!arguments.has("node-rank") || !options.leader)) {
    throw usage_error(
        "--nodes ", nodes,
        " needs --node-rank and --leader HOST:PORT; to run all the nodes on this machine, use `muster emulate`");
  }
  return options;
}

}  // namespace

Options plugin_options() {
  return {{"plugin-dir", "DIR", "also load the plugins in DIR; repeatable, or joined by colons", true}};
}

Strings plugin_folders(const Arguments& arguments) { return split(join(arguments.all("plugin-dir"), ":"), ":"); }

Options platform_options() {
  return Options{
             {"platform", "NAME", "the platform; detected by default (see `muster plugins`)", true},
             {"nodes", "N", "for a cluster without a platform: the number of nodes,", true},
             {"node-rank", "I", "this node's index, from 0,", true},
             {"leader", "HOST:PORT", "and where node 0 listens", true},
             {"port", "PORT", "the port to meet on, in place of the platform's", true},
             {"raw-args", "", "pass arguments on as they came, undoing no encoding", true},
         } +
         plugin_options();
}

Topology describe_replica(const Arguments& arguments, const Environment& env, const Strings& args) {
  PlatformOptions options = read_platform_options(arguments);
  options.cpus = usable_cpus();
  options.gpus = static_cast<int>(visible_gpus(env).size());
  return Platforms(plugin_folders(arguments)).describe(env, options, args);
}

}  // namespace muster::cli
