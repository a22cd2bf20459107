#include "cli/option_check.hpp"

#include <set>

namespace muster::cli {
namespace {

bool is_decided_later(const std::string& word) { return contains(word, "$") || contains(word, "`"); }

// A reader stops at its first mistake, so it is called again without that option.
void check_values(const Subcommand& command, Arguments& arguments, std::vector<OptionMistake>& mistakes) {
  std::set<std::string> left_out;
  while (true) {
    try {
      command.check_options(arguments);
      return;
    } catch (const OptionError& error) {
      const OptionMistake& mistake = error.mistake();
      const auto is_excused = [&](const std::string& option) {
        return left_out.contains(option) || std::ranges::any_of(arguments.all(option), is_decided_later);
      };
      if (!is_excused(mistake.option) && std::ranges::none_of(mistake.related, is_excused)) mistakes.push_back(mistake);
      if (!left_out.insert(mistake.option).second) return;
      arguments.erase(mistake.option);
    }
  }
}

}  // namespace

CheckedOptions check_options(const Subcommand& command, const Strings& words, const Environment& env) {
  CheckedOptions checked{
      .arguments = {command.options + Options{{"help", "", ""}}, words, env, Arguments::Words::checked}};
  std::ranges::copy_if(checked.arguments.mistakes(), std::back_inserter(checked.mistakes),
                       [](const OptionMistake& mistake) { return !is_decided_later(mistake.option); });
  if (command.check_options != nullptr) check_values(command, checked.arguments, checked.mistakes);
  return checked;
}

}  // namespace muster::cli
