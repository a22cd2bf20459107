// Enough of the shell's grammar to tell which commands a script has. Nothing is expanded, and no input is an error.
#pragma once

#include "muster/text.hpp"

namespace muster::frameworks {

/// A command's words, without their quotes and without its redirections. Words such as `if` and `{` are among them.
struct ShellCommand {
  Strings words;
  std::string separator;  // What came before it, such as ";", "&&", "|" or "(".

  [[nodiscard]] bool is_piped_to() const { return separator == "|" || separator == "|&"; }
};

/// Comments and here-documents are left out. A substitution such as $(date) stays in its word as it was written.
std::vector<ShellCommand> shell_commands(std::string_view script);

}  // namespace muster::frameworks
