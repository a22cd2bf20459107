// The text of a batch script, in the two ways in which it is read: by sbatch, and then by a shell.
#pragma once

#include "muster/topology.hpp"

namespace muster::slurm {

/// A line that is, or is meant to be, one for sbatch.
struct Directive {
  int line = 0;
  std::string marker;  // As it is written, with any blanks before it. sbatch knows only #SBATCH.
  Strings words;
  int first_command = 0;  // The line of one that comes before it, or 0. sbatch reads no further than that.
};

struct ScriptCommand {
  int line = 0;
  Strings words;  // Without keywords, assignments and redirections before the program.
};

std::vector<Directive> directives_of(std::string_view script);

/// The simple commands, in order. Variables are filled in where `known` or a plain assignment gives their values.
std::vector<ScriptCommand> commands_of(std::string_view script, StringMap known);

}  // namespace muster::slurm
