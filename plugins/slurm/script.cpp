#include "script.hpp"

#include "muster/kit/field.hpp"
#include "muster/kit/shell.hpp"

namespace muster::slurm {
namespace {

using kit::ShellLexer;

constexpr std::string_view marker = "#SBATCH";
constexpr std::string_view letters_of_names = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// sbatch knows quotes and comments, and nothing else of a shell's.
Strings words_of_directive(std::string_view text) {
  ShellLexer lexer(text, ShellLexer::Substitutions::plain_letters);
  Strings words;
  while (!lexer.rest().empty() && !lexer.rest().starts_with('#')) {
    if (!lexer.skip(" ") && !lexer.skip("\t")) words.push_back(lexer.take_word(" \t#"));
  }
  return words;
}

// `##SBATCH` and `# SBATCH` are the customary ways to turn one off.
bool is_meant_as_marker(const std::string& word) {
  constexpr std::size_t most_typos = 2;
  const bool is_turned_off = word.starts_with("##") || word.starts_with("#!");
  const bool is_alike =
      word.size() <= marker.size() + 1 && kit::detail::edit_distance(upper(word), marker) <= most_typos;
  return word.starts_with('#') && !is_turned_off && is_alike;
}

bool is_assignment(const std::string& word) {
  const std::size_t end_of_name = word.find_first_not_of(letters_of_names);
  return end_of_name > 0 && end_of_name != std::string::npos && word[end_of_name] == '=';
}

class ScriptReader {
 public:
  ScriptReader(std::string_view script, StringMap known)
      : script_(script), lexer_(script, ShellLexer::Substitutions::kept_whole), known_(std::move(known)) {}

  std::vector<ScriptCommand> read() {
    while (!lexer_.rest().empty()) read_token();
    end_command();
    return std::move(commands_);
  }

 private:
  static constexpr std::string_view word_ends = " \t\n;&|()<>";

  void read_token() {
    const char next = lexer_.rest().front();
    if (lexer_.skip(" ") || lexer_.skip("\t") || lexer_.skip("\\\n")) return;
    if (next == '#') {
      lexer_.take_until("\n");
    } else if (next == '<' || next == '>' || lexer_.rest().starts_with("&>")) {
      skip_redirection();
    } else if (contains(word_ends, {&next, 1})) {
      lexer_.take(1);
      end_command();
      if (next == '\n') skip_here_document();
    } else {
      read_word();
    }
  }

  void read_word() {
    if (current_.words.empty()) current_.line = line();
    const bool is_quoted = lexer_.rest().starts_with('"') || lexer_.rest().starts_with('\'');
    const std::string_view before = lexer_.rest();
    const std::string word = lexer_.take_word(word_ends);
    const std::string_view written = before.substr(0, before.size() - lexer_.rest().size());
    const bool is_for_tasks = contains(written, "'") || contains(written, "\\$");
    const bool is_descriptor = parse_integer(word) && lexer_.rest().starts_with('>');
    if (is_descriptor) return;
    if (is_quoted || !word.starts_with('$') || word.starts_with("$(")) {
      current_.words.push_back(filled_in(word, is_for_tasks));
    } else {
      std::ranges::copy(split(filled_in(word, is_for_tasks), " \t\n"), std::back_inserter(current_.words));
    }
  }

  void skip_redirection() {
    const std::string sign = lexer_.take(lexer_.rest().find_first_not_of("<>&-"));
    lexer_.take(lexer_.rest().find_first_not_of(" \t"));
    const std::string target = sign.ends_with("&-") ? "" : lexer_.take_word(word_ends);
    if (sign == "<<" || sign == "<<-") end_of_here_document_ = target;
  }

  void skip_here_document() {
    const std::string last_line = std::exchange(end_of_here_document_, "");
    while (!last_line.empty() && !lexer_.rest().empty()) {
      const std::string text = lexer_.take_until("\n");
      lexer_.take(1);
      if (trim(text) == last_line) return;
    }
  }

  void end_command() {
    static const Strings openers = split("if then elif else while until do ! { time exec export nohup", " ");
    ScriptCommand command = std::exchange(current_, {});
    const auto is_program = [](const std::string& word) {
      return std::ranges::count(openers, word) == 0 && !is_assignment(word);
    };
    const auto program = std::ranges::find_if(command.words, is_program);
    for (auto word = command.words.begin(); word != program; ++word) {
      if (is_assignment(*word)) known_[word->substr(0, word->find('='))] = word->substr(word->find('=') + 1);
    }
    command.words.erase(command.words.begin(), program);
    if (!command.words.empty()) commands_.push_back(std::move(command));
  }

  // Each variable can double the last, so the whole script has a limit. A word that is quoted for the tasks' own shells
  // gets their numbers only there.
  std::string filled_in(std::string_view word, bool is_for_tasks) {
    constexpr std::size_t most_bytes_filled_in = 1'000'000;
    std::string filled;
    for (std::size_t at = word.find('$'); at != std::string_view::npos; at = word.find('$')) {
      const bool has_braces = word.substr(at).starts_with("${");
      const std::size_t begin = at + (has_braces ? 2 : 1);
      const std::size_t end = std::min(word.find_first_not_of(letters_of_names, begin), word.size());
      const std::string_view name = word.substr(begin, end - begin);
      const bool is_tasks_own = is_for_tasks && (name == "SLURM_PROCID" || name == "SLURM_NODEID");
      const auto variable = is_tasks_own ? known_.end() : known_.find(name);
      const bool is_plain = !has_braces || word.substr(end).starts_with('}');
      if (variable == known_.end() || !is_plain || bytes_filled_in_ > most_bytes_filled_in) {
        filled += word.substr(0, end);
        word.remove_prefix(end);
      } else {
        bytes_filled_in_ += variable->second.size();
        filled += cat(word.substr(0, at), variable->second);
        word.remove_prefix(has_braces ? end + 1 : end);
      }
    }
    return cat(filled, word);
  }

  int line() {
    const std::size_t offset = script_.size() - lexer_.rest().size();
    line_ += static_cast<int>(std::ranges::count(script_.substr(counted_, offset - counted_), '\n'));
    counted_ = offset;
    return line_;
  }

  std::string_view script_;
  ShellLexer lexer_;
  StringMap known_;
  std::vector<ScriptCommand> commands_;
  ScriptCommand current_;
  std::string end_of_here_document_;
  std::size_t bytes_filled_in_ = 0;
  std::size_t counted_ = 0;
  int line_ = 1;
};

}  // namespace

std::vector<Directive> directives_of(std::string_view script) {
  std::vector<Directive> directives;
  int first_command = 0;
  for (int line = 1; !script.empty(); ++line) {
    const std::string_view text = script.substr(0, script.find('\n'));
    script.remove_prefix(std::min(text.size() + 1, script.size()));
    const std::size_t begin = text.find_first_not_of(" \t");
    if (begin == std::string_view::npos) continue;
    const std::size_t end = std::min(text.find_first_of(" \t-", begin), text.size());
    const Strings words = words_of_directive(text.substr(end));
    const bool has_option = !words.empty() && words.front().starts_with('-');
    const std::string written(text.substr(0, end));
    if (written == marker || (has_option && is_meant_as_marker(written.substr(begin))))
      directives.push_back({line, written, words, first_command});
    if (text[begin] != '#' && first_command == 0) first_command = line;
    // From here on they may be those of another script, which this one writes.
    if (text[begin] != '#' && contains(text, "<<")) break;
  }
  return directives;
}

std::vector<ScriptCommand> commands_of(std::string_view script, StringMap known) {
  return ScriptReader(script, std::move(known)).read();
}

}  // namespace muster::slurm
