// The two mistakes here are not equally bad. A launcher that is missed is still caught when it starts. But a script
// that is wrongly taken to run one gets a single copy on each node, and so a world that is too small. A launcher
// therefore counts only if every way through the script leads to one:
//
//   cd src && torchrun train.py                                     counts
//   if [ $N -gt 1 ]; then torchrun a.py; else deepspeed a.py; fi    counts
//   if [ -n "$DDP" ]; then torchrun a.py; else python a.py; fi      does not
//   [ -n "$RANK" ] && exec python a.py; torchrun a.py               does not
//   nvidia-smi && torchrun a.py || python a.py                      does not
#include "frameworks/launchers/find.hpp"

#include <set>
#include <utility>

#include "frameworks/launchers/programs.hpp"
#include "frameworks/launchers/script_habits.hpp"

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

bool is_test(const std::string& program) {
  static const std::set<std::string_view> tests = {"[", "[[", "test", "command", "which", "type", "grep", "false"};
  // A variable mostly holds `true` or `false`.
  return tests.contains(program) || program.starts_with("((") || program.starts_with('$');
}

// Whether the command at `at` is the B of `A && B || C`, where C does more than report the failure.
bool has_alternative(const std::vector<ShellCommand>& commands, std::size_t at) {
  static const std::set<std::string_view> reports = {"exit", "return", "echo", "true", "{"};
  while (at < commands.size() && (commands[at].separator == "&&" || commands[at].separator == "|")) ++at;
  return at < commands.size() && commands[at].separator == "||" && !reports.contains(commands[at].words.front());
}

// It is "" if the launcher's configuration file cannot be read from here.
std::string title_of(const Launcher& launcher, const Strings& command) {
  try {
    return launcher.claim_of(command, {}).title();
  } catch (const Error&) {
    return "";
  }
}

class LauncherSearch {
 public:
  explicit LauncherSearch(fs::path folder) : folder_(std::move(folder)) {}

  std::optional<Launcher> in_command(const Strings& command);

  /// Such as `python pretrain.py` before a launcher. It needs a copy of the script for each worker.
  [[nodiscard]] bool joins_a_world(const Strings& command) const {
    const auto target = python_target(command, skip_wrappers(command));
    if (!target || target->is_module) return false;
    return contains(read_script(folder_ / target->name).value_or(""), "init_process_group(");
  }

  /// Notes what a command shows that is not the far end of a pipe, and so may be the script's purpose.
  void note_step(const Strings& command);
  void note_launcher(const std::string& title) { titles_.insert(title); }
  void note_for_rank_0(const std::string& title) { facts_.for_rank_0.push_back(title); }
  CommandFacts finish(std::optional<Launcher> launcher);

  void change_folder(const std::string& to) {
    if (!contains(to, "$")) folder_ /= to;
  }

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

// Follows one script from its first command to its last.
class ScriptWalk {
 public:
  ScriptWalk(LauncherSearch& search, Strings arguments) : search_(search), arguments_(std::move(arguments)) {}

  std::optional<Launcher> through(std::vector<ShellCommand> commands) {
    for (std::size_t at = 0; at < commands.size(); ++at) {
      ShellCommand& command = commands[at];
      const bool is_in_doubt =
          command.separator == "&&" && (is_guarded_ || follows_test_ || has_alternative(commands, at));
      is_guarded_ = command.separator == "||" || is_in_doubt;
      is_for_rank_0_ = command.separator == "&&" && (is_for_rank_0_ || follows_test_for_rank_0_);
      take_keywords(command.words);
      // Only mpirun gets here. A script that runs per node for its sake has no ranks, which a later Python may need.
      if (blocks_.front().launcher && python_target(command.words, skip_wrappers(command.words))) return std::nullopt;
      if (!command.words.empty()) run(command);
      if (blocks_.front().launcher && blocks_.front().launcher->spans_nodes()) break;
    }
    return blocks_.front().launcher;
  }

 private:
  // The script itself, a function, a `case`, an `if`, or commands in braces.
  struct Block {
    std::string function;              // Its name, if it is one.
    std::optional<Launcher> launcher;  // Of the branch that is being read.
    bool may_leave = false;            // That branch may end the script before any launcher.
    bool is_sure_to_run = false;       // One of its branches is.
    bool others_launch = true;         // Each earlier branch does.
    bool others_may_leave = false;
    bool is_for_rank_0 = false;  // That branch.
  };

  void take_keywords(Strings& words) {
    if (words.front() == "function" || (words.size() > 1 && words[1] == "()")) {
      if (words.front() == "function") words.erase(words.begin());
      if (!words.empty()) next_function_ = words.front();
      words.erase(words.begin(), std::ranges::find(words, "{"));
    }
    while (!words.empty() && take_keyword(words.front())) words.erase(words.begin());
    if (!words.empty() && words.front() == "case") blocks_.emplace_back();
  }

  // A loop's body counts as if it were sure to run.
  bool take_keyword(const std::string& word) {
    static const std::set<std::string_view> plain = {"if", "while", "until", "do", "done", "!"};
    if (word == "then") {
      if (!std::exchange(follows_elif_, false)) blocks_.push_back({.is_for_rank_0 = follows_test_for_rank_0_});
    } else if (word == "{") {
      blocks_.push_back({.function = std::exchange(next_function_, ""),
                         .is_sure_to_run = !is_guarded_,
                         .is_for_rank_0 = is_for_rank_0_});
    } else if (word == "elif" || word == "else") {
      next_branch(word == "else");
    } else if (word == "fi" || word == "esac" || word == "}") {
      end_block();
    } else {
      return plain.contains(word);
    }
    return true;
  }

  void next_branch(bool is_last) {
    Block& block = blocks_.back();
    block.others_launch = block.others_launch && block.launcher.has_value();
    block.others_may_leave = block.others_may_leave || block.may_leave;
    block.launcher.reset();
    block.may_leave = false;
    block.is_for_rank_0 = false;
    block.is_sure_to_run = is_last;
    follows_elif_ = !is_last;
  }

  void end_block() {
    if (blocks_.size() == 1) return;
    const Block block = blocks_.back();
    blocks_.pop_back();
    if (!block.function.empty()) {
      functions_[block.function] = block.launcher;
    } else if (block.is_sure_to_run && block.others_launch && block.launcher) {
      reach(*block.launcher);
    } else if (block.may_leave || block.others_may_leave) {
      blocks_.back().may_leave = true;
    }
  }

  void reach(const Launcher& launcher) {
    Block& block = blocks_.back();
    if (!block.may_leave && !block.launcher) block.launcher = launcher;
  }

  // People keep a launcher in a variable, as in LAUNCHER="torchrun --nnodes 2" and then `$LAUNCHER train.py`.
  void note_assignment(const std::string& word) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) return;
    const bool is_sure = blocks_.size() == 1 && !is_guarded_;
    Strings value = is_sure ? split(word.substr(equals + 1), " \t\n\\()") : Strings{};
    expand_program(value);
    variables_[word.substr(0, equals)] = value;
  }

  void expand_program(Strings& words) const {
    if (words.empty() || !words.front().starts_with('$')) return;
    const Strings name = split(words.front(), "${}[@]");
    if (name.size() != 1 || !variables_.contains(name.front())) return;
    const Strings& value = variables_.at(name.front());
    if (value.empty()) return;
    words.erase(words.begin());
    words.insert(words.begin(), value.begin(), value.end());
  }

  // An entrypoint's script ends in `exec "$@"`.
  void expand_arguments(Strings& words) {
    if (words.front() == "shift" || (words.front() == "set" && std::ranges::count(words, "--") > 0)) arguments_.clear();
    const auto all =
        std::ranges::find_if(words, [](const std::string& word) { return word == "$@" || word == "${@}"; });
    if (all != words.end() && !arguments_.empty()) words.insert(words.erase(all), arguments_.begin(), arguments_.end());
  }

  void come_to(Launcher launcher, const Strings& words) {
    if (launcher.arguments_at > 0) {
      const std::string title = title_of(launcher, words);
      search_.note_launcher(title);
      if (is_for_rank_0_ || std::ranges::any_of(blocks_, &Block::is_for_rank_0)) search_.note_for_rank_0(title);
    }
    launcher.arguments_at = 0;
    if (!is_guarded_) reach(launcher);
  }

  void run(const ShellCommand& command) {
    Strings words = command.words;
    const bool follows_failure = is_guarded_ && !follows_test_;
    if (words.size() > 1 && (words.front() == "export" || words.front() == "eval")) words.erase(words.begin());
    if (words.size() == 1) note_assignment(words.front());
    expand_program(words);
    expand_arguments(words);
    if (!command.is_piped_to()) search_.note_step(words);
    const std::string& program = words.front();
    follows_test_ = is_test(program);
    follows_test_for_rank_0_ = follows_test_ && is_test_for_rank_0(words);
    if (program == "cd" && words.size() == 2) search_.change_folder(words[1]);

    const auto launcher = functions_.contains(program) ? functions_.at(program) : search_.in_command(words);
    if (launcher) {
      come_to(*launcher, words);
      return;
    }
    // A script that fails forms no world, so only a way out that may succeed matters.
    const bool exits_well = program == "exit" && (words.size() == 1 || parse_integer(words[1]).value_or(0) == 0);
    const bool replaces_shell = program == "exec" && words.size() > 1;
    if ((exits_well && !follows_failure) || replaces_shell || search_.joins_a_world(words))
      blocks_.back().may_leave = true;
  }

  LauncherSearch& search_;
  Strings arguments_;  // The script's own, as far as they are known.
  std::vector<Block> blocks_ = {Block{}};
  std::map<std::string, std::optional<Launcher>> functions_;
  std::map<std::string, Strings> variables_;
  std::string next_function_;
  bool follows_elif_ = false;
  bool follows_test_ = false;
  bool follows_test_for_rank_0_ = false;
  bool is_for_rank_0_ = false;  // The command runs only after such a test.
  bool is_guarded_ = false;     // The command runs only after a test or a failure.
};

std::optional<Launcher> LauncherSearch::in_text(const std::string& script, const Strings& arguments) {
  ++scripts_read_;
  if (scripts_read_ > most_scripts) return std::nullopt;
  std::vector<ShellCommand> commands = shell_commands(script);
  facts_.needs_rank = facts_.needs_rank || needs_rank(script, commands);
  return ScriptWalk(*this, arguments).through(std::move(commands));
}

void LauncherSearch::note_script(const fs::path& file, const std::optional<std::string>& text) {
  if (text) facts_.scripts[file.lexically_normal()] = std::hash<std::string>()(*text);
}

void LauncherSearch::note_step(const Strings& command) {
  const std::size_t at = skip_wrappers(command);
  if (at == command.size()) return;
  facts_.task_runner = task_runner_at(command, at);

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
  if (auto launcher = launcher_at(command, at)) {
    // Another user could not read the files of a correction, so the start-up hook makes that as that user.
    if (changes_user(command, at)) launcher->arguments_at = 0;
    return launcher;
  }
  const std::string& program = command[at];
  if (is_shell(program) || program == "source" || program == ".") return in_shell_arguments(command, at + 1);
  return contains(program, "/") ? in_file(command, at, true) : std::nullopt;
}

}  // namespace

CommandFacts read_command(const Strings& command, const fs::path& folder) {
  LauncherSearch search(folder);
  search.note_step(command);
  return search.finish(search.in_command(command));
}

}  // namespace muster::frameworks
