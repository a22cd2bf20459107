#pragma once

#include "cli/options.hpp"

namespace muster::cli {

struct Invocation {
  Strings words;  // those after the command's name
  Environment env;
  Options options;

  [[nodiscard]] Arguments parse() const { return {options, words, env}; }
};

struct Subcommand {
  std::string name;
  std::string summary;
  std::string usage;
  Strings examples;
  Options options;
  int (*run)(const Invocation& invocation);
  Strings choices;  // of the word after the options, if they are fixed
  /// For a command that is a job's: reads the options' values as `run` would, and so throws its usage errors.
  void (*check_options)(const Arguments& arguments) = nullptr;
};

Subcommand run_command();
Subcommand status_command();
Subcommand attach_command();
Subcommand report_command();
Subcommand train_command();
Subcommand inspect_command();
Subcommand emulate_command();
Subcommand predict_command();
Subcommand bench_command();
Subcommand check_command();
Subcommand doctor_command();
Subcommand plugins_command();
Subcommand completion_command();
std::vector<Subcommand> subcommands();

/// The whole program. Returns its exit status.
int main(const Strings& words, const Environment& env);

/// Writes to stdout. Throws if that fails, so that a full disk does not look like success.
void print(std::string_view text);

/// Makes this process end with the Python program that has named itself in `env`, since nobody else would stop it.
void end_with_caller(Environment& env);

}  // namespace muster::cli
