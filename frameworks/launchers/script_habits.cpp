#include "frameworks/launchers/script_habits.hpp"

namespace muster::frameworks {

bool needs_rank(const std::string& script, const std::vector<ShellCommand>& commands) {
  return std::ranges::any_of(Strings{"RANK", "WORLD_SIZE"}, [&](const std::string& name) {
    const auto sets_it = [&](const ShellCommand& command) {
      return std::ranges::any_of(command.words, [&](const std::string& word) { return word.starts_with(name + '='); });
    };
    const bool reads_it = contains(script, '$' + name) || contains(script, cat("${", name, '}'));
    const bool has_default = contains(script, cat("${", name, ':')) || std::ranges::any_of(commands, sets_it);
    return reads_it && !has_default;
  });
}

bool may_trap_user_signals(const std::string& script) {
  const Strings words = split(upper(script), " \t\n;'\"");
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  return has("TRAP") && (has("USR1") || has("SIGUSR1") || has("10") || has("USR2") || has("SIGUSR2") || has("12"));
}

bool makefile_needs_rank(const std::string& makefile) {
  const bool reads_it = contains(makefile, "$(RANK)") || contains(makefile, "${RANK}") || contains(makefile, "$$RANK");
  return reads_it && !contains('\n' + makefile, "\nRANK");
}

bool is_test_for_rank_0(const Strings& words) {
  const Strings parts = split(join(words, " "), " ()");
  for (std::size_t at = 0; at + 2 < parts.size(); ++at) {
    const std::string& variable = parts[at];
    const bool is_rank =
        contains(variable, "RANK") || contains(variable, "SLURM_PROCID") || contains(variable, "SLURM_NODEID");
    const bool is_equality = parts[at + 1] == "=" || parts[at + 1] == "==" || parts[at + 1] == "-eq";
    if (is_rank && !contains(variable, "LOCAL") && is_equality && parts[at + 2] == "0") return true;
  }
  return false;
}

}  // namespace muster::frameworks
