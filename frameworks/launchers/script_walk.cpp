// The two mistakes here are not equally bad. A launcher that is missed is still caught when it starts. But a script
// that is wrongly taken to run one gets a single copy on each node, and so a world that is too small. A launcher
// therefore counts only if every way through the script leads to one:
//
//   cd src && torchrun train.py                                     counts
//   if [ $N -gt 1 ]; then torchrun a.py; else deepspeed a.py; fi    counts
//   if [ -n "$DDP" ]; then torchrun a.py; else python a.py; fi      does not
//   [ -n "$RANK" ] && exec python a.py; torchrun a.py               does not
//   nvidia-smi && torchrun a.py || python a.py                      does not
#include "frameworks/launchers/script_walk.hpp"

#include <set>
#include <utility>

#include "frameworks/launchers/programs.hpp"
#include "frameworks/launchers/script_habits.hpp"

namespace muster::frameworks {
namespace {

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

// Follows one script from its first command to its last.
class ScriptWalk {
 public:
  ScriptWalk(CommandReader& reader, Strings arguments) : reader_(reader), arguments_(std::move(arguments)) {}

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
    const bool is_for_rank_0 = is_for_rank_0_ || std::ranges::any_of(blocks_, &Block::is_for_rank_0);
    if (launcher.arguments_at > 0) reader_.note_launcher(launcher, words, is_for_rank_0);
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
    if (!command.is_piped_to()) reader_.note_step(words);
    const std::string& program = words.front();
    follows_test_ = is_test(program);
    follows_test_for_rank_0_ = follows_test_ && is_test_for_rank_0(words);
    if (program == "cd" && words.size() == 2) reader_.change_folder(words[1]);

    const auto launcher = functions_.contains(program) ? functions_.at(program) : reader_.in_command(words);
    if (launcher) {
      come_to(*launcher, words);
      return;
    }
    // A script that fails forms no world, so only a way out that may succeed matters.
    const bool exits_well = program == "exit" && (words.size() == 1 || parse_integer(words[1]).value_or(0) == 0);
    const bool replaces_shell = program == "exec" && words.size() > 1;
    if ((exits_well && !follows_failure) || replaces_shell || reader_.joins_a_world(words))
      blocks_.back().may_leave = true;
  }

  CommandReader& reader_;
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

}  // namespace

std::optional<Launcher> walk_script(std::vector<ShellCommand> commands, Strings arguments, CommandReader& reader) {
  return ScriptWalk(reader, std::move(arguments)).through(std::move(commands));
}

}  // namespace muster::frameworks
