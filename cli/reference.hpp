// The reference of all commands and options, from the tables that the parser has.
#pragma once

#include "cli/commands.hpp"

namespace muster::cli {

/// docs/reference.md
std::string markdown_reference(const std::vector<Subcommand>& commands);
/// docs/muster.1
std::string man_page(const std::vector<Subcommand>& commands);

}  // namespace muster::cli
