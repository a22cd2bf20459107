#include "cli/platform_options.hpp"

namespace muster::cli {

Options plugin_options() {
  return {{"plugin-dir", "DIR", "also load the plugins in DIR; repeatable, or joined by colons", true}};
}

Options platform_options() {
  const Options own = {
      {"platform", "NAME", "the platform; detected by default (see `muster plugins`)", true},
      {"nodes", "N", "the number of nodes, which is all that a Kubernetes Job needs", true},
      {"node-rank", "I", "for a cluster without a platform: this node's index, from 0,", true},
      {"leader", "HOST:PORT", "and where node 0 listens", true},
      {"port", "PORT", "the port to meet on, in place of the platform's", true},
      {"raw-args", "", "pass arguments on as they came, undoing no encoding and correcting no launcher", true},
  };
  return own + plugin_options();
}

}  // namespace muster::cli
