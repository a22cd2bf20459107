#include "frameworks/launchers/script_habits.hpp"

#include "frameworks/launchers/programs.hpp"

namespace muster::frameworks {
namespace {

bool runs_python(const Strings& words) {
  const std::size_t at = skip_wrappers(words);
  return launcher_at(words, at) || python_target(words, at);
}

// Whether the pipeline that begins at `at` is followed by `||` and something other than `exit`.
bool has_fallback(const std::vector<ShellCommand>& commands, std::size_t at) {
  ++at;
  while (at < commands.size() && commands[at].is_piped_to()) ++at;
  return at < commands.size() && commands[at].separator == "||" && commands[at].words.front() != "exit";
}

}  // namespace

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

bool heeds_failures(const std::string& script, const std::vector<ShellCommand>& commands) {
  if (contains(script, "pipefail") || contains(upper(script), "PIPESTATUS")) return true;
  for (std::size_t at = 0; at < commands.size(); ++at) {
    if (runs_python(commands[at].words) && has_fallback(commands, at)) return true;
  }
  return false;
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
