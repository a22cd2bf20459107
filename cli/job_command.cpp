#include "cli/job_command.hpp"

#include "cli/option_check.hpp"
#include "frameworks/launchers/find.hpp"
#include "frameworks/launchers/programs.hpp"
#include "frameworks/launchers/shell_syntax.hpp"

namespace muster::cli {
namespace {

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
      if (!command.words.empty() && command.words.front().starts_with("--"))
        add_option_as_program(command.words.front());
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

  void add_option_as_program(const std::string& word) {
    const std::string option = word.substr(0, word.find('='));
    reading_.problems.push_back(
        {false, group_.place,
         cat("has a line that begins with ", excerpt(option), ", which a shell takes for a program"),
         "end the line before it with \\, or fold the text with >- and indent all lines alike"});
  }

  void add_mistake(const std::string& command, const std::string& message, std::string cure) {
    if (cure.empty()) cure = cat("see `", command, " --help`");
    reading_.problems.push_back({true, group_.place, cat("has a mistake in `", command, "`: ", message), cure});
  }

  void in_muster(const std::string& name, const Strings& words) {
    const std::vector<Subcommand> commands = subcommands();
    const auto command = std::ranges::find(commands, name, &Subcommand::name);
    if (command == commands.end()) {
      const bool is_valid = name == "help" || name == "--help" || name == "-h" || name == "--version";
      if (!is_valid && !contains(name, "$"))
        add_mistake("muster", "unknown command " + excerpt(name), "write `muster run [options] -- COMMAND`");
      return;
    }
    Environment env = group_.env;
    std::erase_if(env, [](const auto& variable) { return contains(variable.second, "$"); });
    auto [mistakes, arguments] = check_options(*command, words, env);
    std::erase_if(mistakes, [this](const OptionMistake& mistake) {
      return group_.knows_node_rank && std::ranges::count(mistake.related, "node-rank") > 0;
    });
    for (const OptionMistake& mistake : mistakes) add_mistake("muster " + name, mistake.message, mistake.cure);
    if (name != "run") return;
    const Strings& program = arguments.rest();
    const bool lacks_program =
        program.empty() && !arguments.has("stage") && !arguments.is_typed("preflight") && !arguments.has("help");
    if (lacks_program && mistakes.empty() && !contains(join(words, " "), "$"))
      add_mistake("muster run", "no command to run", "write `muster run [options] -- COMMAND`, on one line");
    if (std::ranges::count(program, "&&") > 0) {
      reading_.problems.push_back({false, group_.place,
                                   "has `&&` where no shell reads it, so the program gets it as an argument",
                                   "write `muster run --setup 'FIRST' -- SECOND`"});
    }
    if (reading_.launcher) return;
    reading_.is_under_muster = true;
    reading_.launcher = frameworks::read_command(program, folder_).launcher;
  }

  const kit::Group& group_;
  fs::path folder_;
  CommandReading reading_;
};

}  // namespace

CommandReading read_job_command(const kit::Group& group, const fs::path& folder) {
  CommandReading reading = CommandSearch(group, folder).read();
  if (reading.launcher) return reading;
  reading.launcher = frameworks::read_command(group.command, folder).launcher;
  reading.is_under_muster = false;
  return reading;
}

}  // namespace muster::cli
