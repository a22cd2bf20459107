#pragma once

#include "cli/commands.hpp"

namespace muster::cli {

std::string overview(const std::vector<Subcommand>& commands);
std::string help(const Subcommand& command);

}  // namespace muster::cli
