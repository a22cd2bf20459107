#include "cli/job_command.hpp"

#include "cli/commands.hpp"
#include "frameworks/launchers/find.hpp"
#include "frameworks/launchers/programs.hpp"
#include "frameworks/launchers/shell_syntax.hpp"

namespace muster::cli {
namespace {

// The parser stops at its first mistake. To find the others, the option that caused it is taken out and the rest is
// parsed again. That option is the one without which the parser says something else.
class OptionTrial {
 public:
  OptionTrial(const Subcommand& command, const Strings& words, const Environment& env)
      : command_(command), options_(command.options + Options{{"help", "", ""}}), env_(env) {
    constexpr std::size_t most_options = 100;
    auto word = words.begin();
    for (; word != words.end() && *word != "--" && pieces_.size() < most_options; ++word) {
      const bool may_be_value = !pieces_.empty() && pieces_.back().size() == 1 && !word->starts_with("--");
      if (may_be_value && pieces_.back().front().starts_with('-') && !contains(pieces_.back().front(), "=")) {
        pieces_.back().push_back(*word);
      } else {
        pieces_.push_back({*word});
      }
    }
    if (word != words.end() && *word == "--") after_dashes_.assign(word, words.end());
  }

  Strings mistakes() {
    Strings found;
    Strings removed;
    for (std::string error = error_of(pieces_); !error.empty(); error = error_of(pieces_)) {
      const Strings culprit = take_culprit(error);
      const auto is_named = [&](const std::string& option) {
        return contains(error, option + ' ') || error.ends_with(option);
      };
      const bool follows_from_removal = contains(error, " needs ") && std::ranges::any_of(removed, is_named);
      if (!follows_from_removal && !may_come_right(culprit)) found.push_back(error);
      if (culprit.empty()) break;
      removed.push_back(culprit.front().substr(0, culprit.front().find('=')));
    }
    return found;
  }

  /// Whether the options are right, and yet nothing is given to run.
  [[nodiscard]] bool lacks_program() const {
    if (!error_of(pieces_).empty()) return false;
    const Arguments arguments = parse(pieces_);
    return arguments.rest().empty() && !arguments.has("stage") && !arguments.has("help");
  }

  /// What follows the options. It is known only once the mistakes are out.
  [[nodiscard]] Strings program() const { return error_of(pieces_).empty() ? parse(pieces_).rest() : Strings{}; }

 private:
  using Pieces = std::vector<Strings>;  // each an option with its value, or a single word

  // A shell or the platform puts a value in place of a variable.
  static bool is_decided_later(const std::string& word) { return contains(word, "$") || contains(word, "`"); }

  // No value can mend an option that does not exist.
  [[nodiscard]] bool may_come_right(const Strings& piece) const {
    if (std::ranges::none_of(piece, is_decided_later)) return false;
    const std::string option = piece.front().substr(0, piece.front().find('='));
    return is_decided_later(option) || !error_of({{option}}).starts_with("unknown option");
  }

  [[nodiscard]] Arguments parse(const Pieces& pieces) const {
    Strings words;
    for (const Strings& piece : pieces) words.insert(words.end(), piece.begin(), piece.end());
    words.insert(words.end(), after_dashes_.begin(), after_dashes_.end());
    return {options_, words, env_};
  }

  [[nodiscard]] std::string error_of(const Pieces& pieces) const {
    try {
      const Arguments arguments = parse(pieces);
      if (command_.check_options != nullptr) command_.check_options(arguments);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  }

  // It is empty if the mistake is in a variable, or is made twice.
  Strings take_culprit(const std::string& error) {
    for (const Strings& piece : pieces_) {
      Pieces others = pieces_;
      std::erase(others, piece);
      if (error_of(others) == error) continue;
      Strings culprit = piece;
      pieces_ = std::move(others);
      return culprit;
    }
    return {};
  }

  const Subcommand& command_;
  Options options_;
  const Environment& env_;
  Pieces pieces_;
  Strings after_dashes_;
};

// The text of `bash -e -c TEXT`, where the shell is the word at `at`.
std::optional<std::string> shell_text(const Strings& words, std::size_t at) {
  if (!frameworks::is_shell(words[at])) return std::nullopt;
  for (++at; at + 1 < words.size(); ++at) {
    const std::string& word = words[at];
    if (word.starts_with('-') && !word.starts_with("--") && contains(word, "c")) return words[at + 1];
  }
  return std::nullopt;
}

bool is_muster(const std::string& word) { return fs::path(word).filename() == "muster"; }

void drop_keywords(Strings& words) {
  static const std::set<std::string> keywords = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"};
  const auto is_keyword = [](const std::string& word) { return keywords.contains(word); };
  words.erase(words.begin(), std::ranges::find_if_not(words, is_keyword));
}

class CommandSearch {
 public:
  CommandSearch(const kit::Group& group, fs::path folder) : group_(group), folder_(std::move(folder)) {}

  CommandReading read() {
    in_command(group_.command, 0);
    // It may be behind a wrapper that is not known here.
    if (std::ranges::any_of(split(join(group_.command, " "), " \t\n"), is_muster)) reading_.names_muster = true;
    return reading_;
  }

 private:
  enum class Role : std::uint8_t { other, runs_a_job, is_muster };

  Role in_command(const Strings& words, int depth) {
    constexpr int deepest = 8;
    const std::size_t at = frameworks::skip_wrappers(words);
    if (at == words.size() || depth > deepest) return Role::other;
    if (const auto text = shell_text(words, at)) in_text(*text, depth + 1);
    if (depth == 0 && is_muster(words[at].substr(0, words[at].find(' '))) && contains(words[at], " ")) {
      reading_.problems.push_back({true, group_.place, "has a whole command line as one word, which no shell splits",
                                   "give each word as an item of the list"});
    }
    if (!is_muster(words[at])) return Role::other;
    reading_.names_muster = true;
    const Strings own(words.begin() + static_cast<std::ptrdiff_t>(at) + 1, words.end());
    if (own.empty()) return Role::is_muster;
    in_muster(own.front(), {own.begin() + 1, own.end()});
    return own.front() == "run" ? Role::runs_a_job : Role::is_muster;
  }

  void in_text(const std::string& text, int depth) {
    Role previous = Role::other;
    for (frameworks::ShellCommand command : frameworks::shell_commands(text)) {
      drop_keywords(command.words);
      if (!command.words.empty() && command.words.front().starts_with("--")) add_stray_option(command.words.front());
      const Role role = in_command(command.words, depth);
      if (previous == Role::runs_a_job && role == Role::other) check_follower(command);
      if (command.words.size() == 2 && command.words[0] == "cd") folder_ /= command.words[1];
      previous = role;
    }
  }

  // After a `;` or on a new line, people mostly tidy up on purpose, so only a Python program counts there. Its
  // arguments are not quoted, since they may hold secrets.
  void check_follower(const frameworks::ShellCommand& command) {
    const std::size_t at = frameworks::skip_wrappers(command.words);
    if (at == command.words.size()) return;
    const auto python = frameworks::python_target(command.words, at);
    if (command.separator != "&&" && !(command.separator == ";" && python)) return;
    const std::string program = python ? cat(command.words[at], ' ', python->name) : command.words[at];
    reading_.problems.push_back(
        {false, group_.place,
         cat("has ", excerpt(program), " after `", command.separator, "`, so it runs outside Muster"),
         "if it is the training, write `muster run --setup 'FIRST' -- SECOND`"});
  }

  void add_stray_option(const std::string& word) {
    const std::string option = word.substr(0, word.find('='));
    reading_.problems.push_back(
        {false, group_.place,
         cat("has a line that begins with ", excerpt(option), ", which a shell takes for a program"),
         "end the line before it with \\, or fold the text with >- and indent all lines alike"});
  }

  void add_mistake(const std::string& command, const std::string& error) {
    const std::size_t advice = error.find("; ");
    const std::string cure = advice == std::string::npos ? cat("see `", command, " --help`") : error.substr(advice + 2);
    reading_.problems.push_back(
        {true, group_.place, cat("has a mistake in `", command, "`: ", error.substr(0, advice)), cure});
  }

  void in_muster(const std::string& name, const Strings& words) {
    const std::vector<Subcommand> commands = subcommands();
    const auto command = std::ranges::find(commands, name, &Subcommand::name);
    if (command == commands.end()) {
      const bool is_valid = name == "help" || name == "--help" || name == "-h" || name == "--version";
      if (!is_valid && !contains(name, "$"))
        add_mistake("muster", cat("unknown command ", excerpt(name), "; write `muster run [options] -- COMMAND`"));
      return;
    }
    Environment env = group_.env;
    std::erase_if(env, [](const auto& variable) { return contains(variable.second, "$"); });
    OptionTrial trial(*command, words, env);
    const bool lacks_program = name == "run" && trial.lacks_program();
    for (const std::string& error : trial.mistakes()) add_mistake("muster " + name, error);
    if (name != "run") return;
    if (lacks_program && !contains(join(words, " "), "$"))
      add_mistake("muster run", "no command to run; write `muster run [options] -- COMMAND`, on one line");
    const Strings program = trial.program();
    if (std::ranges::count(program, "&&") > 0) {
      reading_.problems.push_back({false, group_.place,
                                   "has `&&` where no shell reads it, so the program gets it as an argument",
                                   "write `muster run --setup 'FIRST' -- SECOND`"});
    }
    if (reading_.launcher) return;
    reading_.is_under_muster = true;
    reading_.launcher = frameworks::find_launcher(program, folder_);
  }

  const kit::Group& group_;
  fs::path folder_;
  CommandReading reading_;
};

}  // namespace

CommandReading read_job_command(const kit::Group& group, const fs::path& folder) {
  CommandReading reading = CommandSearch(group, folder).read();
  if (reading.launcher) return reading;
  reading.launcher = frameworks::find_launcher(group.command, folder);
  reading.is_under_muster = false;
  return reading;
}

}  // namespace muster::cli
