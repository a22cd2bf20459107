#include "base/format.hpp"
#include "cli/commands.hpp"
#include "cli/shared_options.hpp"
#include "report/log.hpp"

namespace muster::cli {
namespace {

int list_plugins(const Invocation& invocation) {
  const Arguments arguments = invocation.parse();
  if (!arguments.rest().empty()) throw usage_error("unexpected argument ", excerpt(arguments.rest().front()));
  const Platforms platforms(plugin_folders(arguments));
  std::vector<Strings> rows = {{"NAME", "SCORE HERE", "PLATFORM", "LIBRARY"}};
  for (const Plugin& plugin : platforms.plugins()) {
    rows.push_back({plugin.name(), cat(plugin.score(invocation.env, {})), plugin.summary(), plugin.path()});
  }
  print(table(rows));
  const Log log(invocation.env, Log::Format::text);
  for (const auto& [path, reason] : platforms.broken()) log.error(cat(path.string(), " did not load: ", reason));
  return platforms.broken().empty() ? 0 : exit_status::bad_input;
}

}  // namespace

Subcommand plugins_command() {
  return {"plugins",        "List the platform plugins, and say why any did not load",
          "[options]",      {"muster plugins", "muster plugins --plugin-dir /opt/plugins"},
          plugin_options(), list_plugins};
}

}  // namespace muster::cli
