#include "cli/commands.hpp"

#include <cstdio>

#include "base/fd.hpp"
#include "base/format.hpp"
#include "report/log.hpp"

namespace muster::cli {
namespace {

std::vector<Subcommand> subcommands() {
  return {run_command(),    train_command(), predict_command(), emulate_command(), check_command(),
          doctor_command(), bench_command(), inspect_command(), plugins_command()};
}

std::string overview() {
  std::vector<Strings> rows;
  std::string examples;
  for (const Subcommand& command : subcommands()) {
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

bool asks_for_help(const Invocation& invocation) {
  try {
    return invocation.parse().flag("help");
  } catch (const Error&) {
    return false;  // The command reports it, perhaps after a plugin has mended it.
  }
}

int dispatch(const Strings& words, const Environment& env) {
  if (words.empty()) throw usage_error("no command was given\n\n", trim(overview()));
  if (words[0] == "help" && words.size() > 1) return dispatch({words[1], "--help"}, env);
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help" || words[0] == "--version") {
    print(words[0] == "--version" ? "muster " MUSTER_VERSION "\n" : overview());
    return 0;
  }
  Strings names;
  for (const Subcommand& command : subcommands()) {
    names.push_back(command.name);
    if (command.name != words[0]) continue;
    const Invocation invocation{{words.begin() + 1, words.end()}, env, command.options + Options{{"help", "", ""}}};
    if (!asks_for_help(invocation)) return command.run(invocation);
    print(help(command));
    return 0;
  }
  throw usage_error("unknown command ", excerpt(words[0]), "; expected one of ", join(names, ", "),
                    " (see `muster --help`)");
}

}  // namespace

int main(const Strings& words, const Environment& env) {
  try {
    return dispatch(words, env);
  } catch (const std::exception& error) {
    Log(env, Log::Format::text).error(error.what());
    const auto* known = dynamic_cast<const Error*>(&error);
    return known == nullptr ? exit_status::failure : known->status();
  }
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw failure("cannot write to standard output: ", errno_text());
  }
}

}  // namespace muster::cli
