#include "cli/help.hpp"

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/value_semantic.hpp>
#include <sstream>

#include "base/format.hpp"

namespace muster::cli {
namespace {

namespace po = boost::program_options;

std::string describe_options(const Options& options) {
  constexpr unsigned line_length = 110;
  po::options_description description(line_length);
  for (const Option& option : options) {
    if (option.value.empty()) {
      description.add_options()(option.name.c_str(), option.help.c_str());
    } else {
      description.add_options()(option.name.c_str(), po::value<std::string>()->value_name(option.value),
                                option.help.c_str());
    }
  }
  std::ostringstream text;
  text << description;
  return text.str();
}

}  // namespace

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
  return cat(
      command.summary, ".\n\nUsage: muster ", command.name, ' ', command.usage, "\n\nOptions:\n",
      describe_options(command.options),
      reads_variables
          ? "\nThe options of `muster run` also read variables: MUSTER_OPT_PLUGIN_DIR for --plugin-dir, and so on.\n"
          : "",
      "\nExamples:\n  ", join(command.examples, "\n  "), '\n');
}

}  // namespace muster::cli
