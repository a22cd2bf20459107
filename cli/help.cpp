#include "cli/help.hpp"

#include "base/format.hpp"

namespace muster::cli {

std::string overview(const std::vector<Subcommand>& commands) {
  std::vector<Strings> rows;
  std::string examples;
  for (const Subcommand& command : commands) {
    rows.push_back({"", command.name, command.summary});
    examples += cat("  ", command.examples.front(), '\n');
  }
  return cat("Muster is one entrypoint for distributed training on any cloud ML platform.\n\n",
             "Usage: muster COMMAND [options]\n\nCommands:\n", table(rows), "\nExamples:\n", examples,
             "\n`muster COMMAND --help` describes a command, and `muster --version` prints the version.\n");
}

std::string help(const Subcommand& command) {
  const bool reads_variables = std::ranges::any_of(command.options, &Option::from_environment);
  return cat(command.summary, ".\n\nUsage: muster ", command.name, ' ', command.usage, "\n\nOptions:\n",
             describe_options(command.options),
             reads_variables ? "\nThe options of run, train and bench also read variables: MUSTER_OPT_PLUGIN_DIR for "
                               "--plugin-dir, and so on.\n"
                             : "",
             "\nExamples:\n  ", join(command.examples, "\n  "), '\n');
}

}  // namespace muster::cli
