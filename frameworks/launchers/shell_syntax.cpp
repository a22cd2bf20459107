#include "frameworks/launchers/shell_syntax.hpp"

#include <utility>

namespace muster::frameworks {
namespace {

class ShellLexer {
 public:
  explicit ShellLexer(std::string_view script) : rest_(script) {}

  std::vector<ShellCommand> read() {
    while (!rest_.empty()) {
      if (skip("\\\n") || skip("\\\r\n") || skip(" ") || skip("\t") || skip("\r")) continue;
      if (rest_.starts_with('#')) {
        take_until("\n");
      } else if (skip("\n")) {
        skip_here_documents();
        // A line that ends in && or | goes on in the next.
        if (!command_.words.empty()) end_command(";");
      } else if (!read_redirection() && !read_separator()) {
        command_.words.push_back(read_word());
      }
    }
    end_command("");
    return std::move(commands_);
  }

 private:
  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string take(std::size_t count) {
    const std::string taken(rest_.substr(0, count));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string take_until(std::string_view letters) { return take(rest_.find_first_of(letters)); }

  void end_command(std::string next_separator) {
    if (!command_.words.empty()) commands_.push_back(command_);
    command_ = {.separator = std::move(next_separator)};
  }

  bool read_separator() {
    // The brackets of `name() {` stay, as the sign of a function.
    if (skip("()")) {
      command_.words.emplace_back("()");
      return true;
    }
    // Arithmetic is one word, since its < and > redirect nothing.
    if (rest_.starts_with("((")) {
      command_.words.push_back(take_bracketed('(', ')'));
      return true;
    }
    static const Strings separators = {"&&", "||", "|&", ";", "&", "|", "(", ")"};
    const auto separator = std::ranges::find_if(separators, [this](const auto& one) { return rest_.starts_with(one); });
    if (separator == separators.end()) return false;
    end_command(take(separator->size()));
    return true;
  }

  // Such as `> log`, `2>&1`, `&>log`, `> >(tee log)` or `<<-'END'`.
  bool read_redirection() {
    const std::size_t sign = rest_.starts_with('&') ? 1 : rest_.find_first_not_of("0123456789");
    if (sign >= rest_.size() || (rest_[sign] != '<' && rest_[sign] != '>')) return false;
    rest_.remove_prefix(sign);
    const std::string signs = take(rest_.find_first_not_of("<>&-"));
    take(rest_.find_first_not_of(" \t"));
    if (rest_.starts_with('(')) {
      take_bracketed('(', ')');
    } else if (signs == "<<" || signs == "<<-") {
      here_document_ends_.push_back(read_word());
    } else {
      read_word();
    }
    return true;
  }

  void skip_here_documents() {
    for (const std::string& end : std::exchange(here_document_ends_, {})) {
      while (!rest_.empty()) {
        const std::string line = take_until("\n");
        skip("\n");
        if (trim(line) == end) break;
      }
    }
  }

  std::string take_bracketed(char open, char close) {
    int depth = 0;
    for (std::size_t at = 0; at < rest_.size(); ++at) {
      if (rest_[at] == open) ++depth;
      if (rest_[at] == close) --depth;
      if (rest_[at] == close && depth == 0) return take(at + 1);
    }
    return take(rest_.size());
  }

  // One letter, or one whole substitution, whose blanks and quotes must not end the word.
  std::string take_piece() {
    if (rest_.starts_with("$(") || rest_.starts_with("=(")) return take_bracketed('(', ')');
    if (rest_.starts_with("${")) return take_bracketed('{', '}');
    if (rest_.starts_with('`')) return take(std::min(rest_.find('`', 1), rest_.size() - 1) + 1);
    if (skip("\\\n")) return "";
    skip("\\");
    return take(1);
  }

  std::string read_word() {
    std::string word;
    while (!rest_.empty() && !contains(" \t\r\n;&|()<>", rest_.substr(0, 1))) {
      if (skip("'")) {
        word += take_until("'");
        skip("'");
      } else if (skip("\"")) {
        while (!rest_.empty() && !skip("\"")) word += take_piece();
      } else {
        word += take_piece();
      }
    }
    return word;
  }

  std::string_view rest_;
  ShellCommand command_;
  std::vector<ShellCommand> commands_;
  Strings here_document_ends_;
};

}  // namespace

std::vector<ShellCommand> shell_commands(std::string_view script) { return ShellLexer(script).read(); }

}  // namespace muster::frameworks
