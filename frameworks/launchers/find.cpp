#include "frameworks/launchers/find.hpp"

#include <set>
#include <utility>

#include "frameworks/launchers/programs.hpp"
#include "frameworks/launchers/script_habits.hpp"
#include "frameworks/launchers/script_walk.hpp"

namespace muster::frameworks {
namespace {

// Scripts may call each other in a circle.
constexpr int most_scripts = 32;

// A pipe or a device must not be read, since the command itself is about to.
std::optional<std::string> read_script(const fs::path& file) {
  std::error_code absent;
  return fs::is_regular_file(file, absent) ? read_file(file) : std::nullopt;
}

bool has_shell_shebang(const std::string& script) {
  if (!script.starts_with("#!")) return false;
  const Strings line = split(script.substr(2, script.find('\n') - 2), " \t");
  return std::ranges::any_of(line, is_shell);
}

// It is "" if the launcher's configuration file cannot be read from here.
std::string title_of(const Launcher& launcher, const Strings& command) {
  try {
    return launcher.claim_of(command, {}).title();
  } catch (const Error&) {
    return "";
  }
}

// Reads a command, and the scripts that it calls.
class LauncherSearch final : public CommandReader {
 public:
  explicit LauncherSearch(fs::path folder) : folder_(std::move(folder)) {}

  std::optional<Launcher> in_command(const Strings& command) override;
  [[nodiscard]] bool joins_a_world(const Strings& command) const override;
  void note_step(const Strings& command) override;
  void note_launcher(const Launcher& launcher, const Strings& command, bool is_for_rank_0) override;
  void change_folder(const std::string& to) override {
    if (!contains(to, "$")) folder_ /= to;
  }

  CommandFacts finish(std::optional<Launcher> launcher);

 private:
  std::optional<Launcher> in_text(const std::string& script, const Strings& arguments);
  std::optional<Launcher> in_file(const Strings& command, std::size_t at, bool needs_shebang);
  void note_script(const fs::path& file, const std::optional<std::string>& text);
  std::optional<Launcher> in_shell_arguments(const Strings& command, std::size_t at);

  fs::path folder_;
  fs::path folder_of_script_;
  int scripts_read_ = 0;
  CommandFacts facts_;
  std::multiset<std::string> titles_;  // Of all the launchers in the scripts.
};

std::optional<Launcher> LauncherSearch::in_text(const std::string& script, const Strings& arguments) {
  ++scripts_read_;
  if (scripts_read_ > most_scripts) return std::nullopt;
  std::vector<ShellCommand> commands = shell_commands(script);
  facts_.needs_rank = facts_.needs_rank || needs_rank(script, commands);
  facts_.has_shell = true;
  if (may_trap_user_signals(script)) facts_.may_trap_user_signals = true;
  return walk_script(std::move(commands), arguments, *this);
}

bool LauncherSearch::joins_a_world(const Strings& command) const {
  const auto target = python_target(command, skip_wrappers(command));
  if (!target || target->is_module) return false;
  return contains(read_script(folder_ / target->name).value_or(""), "init_process_group(");
}

void LauncherSearch::note_launcher(const Launcher& launcher, const Strings& command, bool is_for_rank_0) {
  const std::string title = title_of(launcher, command);
  titles_.insert(title);
  if (is_for_rank_0) facts_.for_rank_0.push_back(title);
}

void LauncherSearch::note_script(const fs::path& file, const std::optional<std::string>& text) {
  if (text) facts_.scripts[file.lexically_normal()] = std::hash<std::string>()(*text);
}

void LauncherSearch::note_step(const Strings& command) {
  const std::size_t at = skip_wrappers(command);
  if (at == command.size()) return;
  facts_.task_runner = task_runner_at(command, at);
  if (facts_.task_runner.ends_with("make") && makefile_needs_rank(read_script(folder_ / "Makefile").value_or("")))
    facts_.needs_rank = true;

  const auto target = python_target(command, at);
  const bool is_launcher = launcher_at(command, at).has_value();
  if (!target && !is_launcher) return;
  fs::path file = folder_ / find_program(command).front();
  if (!is_launcher && target->is_module) file = folder_ / (join(split(target->name, "."), "/") + ".py");
  note_script(file, read_script(file));
}

// A launcher that the script has in another place too may be the whole job's, started in another way on rank 0.
CommandFacts LauncherSearch::finish(std::optional<Launcher> launcher) {
  facts_.launcher = std::move(launcher);
  std::erase_if(facts_.for_rank_0, [this](const std::string& title) { return titles_.count(title) > 1; });
  return std::move(facts_);
}

// A path with a variable in it, such as "$(dirname "$0")/train.sh", mostly names a file beside the calling script.
std::optional<Launcher> LauncherSearch::in_file(const Strings& command, std::size_t at, bool needs_shebang) {
  const std::string& name = command[at];
  const fs::path file = contains(name, "$") ? folder_of_script_ / fs::path(name).filename() : folder_ / name;
  const auto script = read_script(file);
  if (!script) return std::nullopt;
  if (!needs_shebang || script->starts_with("#!")) note_script(file, script);
  if (needs_shebang && !has_shell_shebang(*script)) return std::nullopt;

  const fs::path outer_folder = folder_;
  const fs::path outer_folder_of_script = std::exchange(folder_of_script_, file.parent_path());
  auto launcher = in_text(*script, {command.begin() + static_cast<std::ptrdiff_t>(at) + 1, command.end()});
  folder_ = outer_folder;
  folder_of_script_ = outer_folder_of_script;
  return launcher;
}

// Such as those of `bash -e -o pipefail -c TEXT`, or `sh -x train.sh`.
std::optional<Launcher> LauncherSearch::in_shell_arguments(const Strings& command, std::size_t at) {
  bool is_text = false;
  for (; at < command.size(); ++at) {
    const std::string& word = command[at];
    if (word.starts_with("--")) continue;
    if (!word.starts_with('-') && !word.starts_with('+'))
      return is_text ? in_text(word, {}) : in_file(command, at, false);
    is_text = is_text || contains(word, "c");
    if (word.find_first_of("oO") != std::string::npos) ++at;
  }
  return std::nullopt;
}

std::optional<Launcher> LauncherSearch::in_command(const Strings& command) {
  const std::size_t at = skip_wrappers(command);
  if (at == command.size()) return std::nullopt;
  if (auto launcher = launcher_at(command, at)) return launcher;
  const std::string& program = command[at];
  if (is_shell(program) || program == "source" || program == ".") return in_shell_arguments(command, at + 1);
  return contains(program, "/") ? in_file(command, at, true) : std::nullopt;
}

}  // namespace

CommandFacts read_command(const Strings& command, const fs::path& folder) {
  LauncherSearch search(folder);
  search.note_step(command);
  std::optional<Launcher> launcher = search.in_command(command);
  // Another user could not read the files of a correction, so the start-up hook makes that as that user.
  if (launcher && changes_user(command, skip_wrappers(command))) launcher->arguments_at = 0;
  return search.finish(std::move(launcher));
}

}  // namespace muster::frameworks
