#pragma once

#include "cli/commands.hpp"

namespace muster::cli {

struct CheckedOptions {
  std::vector<OptionMistake> mistakes;
  Arguments arguments;  // Without the options at fault.
};

/// Finds all the mistakes in a command line that is yet to be run, where running it would stop at the first. What holds
/// a variable is taken to be right, since a shell or the platform will put a value in its place.
CheckedOptions check_options(const Subcommand& command, const Strings& words, const Environment& env);

}  // namespace muster::cli
